// The rows of the group-wise encodings (int4, int8 and fp8), from <tenon/codec/groups.hpp>.
#pragma once

#include <string>

#include <tenon/codec/groups.hpp>
#include <tenon/plugin/block_fields.hpp>
#include <tenon/plugin/failure.hpp>

namespace tenon::plugin {

using codec::bytes_of;
using codec::read_scale;
using codec::ScaleType;

struct GroupedRow : codec::GroupedRowLayout {
  /// Refuses scales of a type that this header does not know.
  explicit GroupedRow(const tenon_weight_desc& desc)
      : GroupedRowLayout(desc, scale_type_of(desc.scale_encoding)) {}

 private:
  static ScaleType scale_type_of(const char* encoding) {
    if (const auto type = codec::find_scale_type(encoding)) return *type;
    refuse(std::string("no decoder for scales in the encoding ") + encoding);
  }
};

}  // namespace tenon::plugin
