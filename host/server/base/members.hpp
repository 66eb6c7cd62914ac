#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "host/server/base/json.hpp"

namespace tenon::server {

/// Reads an object of a request, and applies the rule for unknown fields to the members that its
/// reader never names. Keys must outlive it. A member that is null counts as absent.
class Members {
 public:
  using Keys = std::initializer_list<std::string_view>;

  explicit Members(Field object);

  Field take(std::string_view key);

  /// For a field that the reader refuses in its own words. It is never suggested.
  Field take_refused(std::string_view key);

  /// For a field that would change the answer and cannot be honoured: it must be absent, or one of
  /// `off`, which are JSON. Does nothing if the reader has named the key already.
  void expect_off(std::string_view key, Keys off);

  /// For fields that cannot change the answer. The client is not told.
  void ignore(Keys keys);

  /// For hints that have no effect here. The client is told, as it is of an unknown field.
  void ignore_hints(Keys keys);

  /// Throws a 400 for an unknown member that is a near miss of a known one, and reports the other
  /// unknown members as ignored.
  void finish() const;

 private:
  bool is_known(std::string_view key) const;

  Field object_;
  std::vector<std::string_view> known_;
  std::vector<std::string_view> refused_;  ///< Known too, but never suggested.
};

}  // namespace tenon::server
