#pragma once

#include <string>
#include <vector>

#include "host/server/jobs/dialect.hpp"

namespace tenon::server {

/// For dialects in which one reply is a list of blocks: of reasoning, of text, or with a call.
class BlockWriter : public ReplyWriter {
 public:
  /// A request that only fills the prefix cache gets no block. Any other gets at least one.
  explicit BlockWriter(bool is_prewarm) : is_prewarm_(is_prewarm) {}

  std::string whole(const Acceptance& acceptance, const std::deque<Event>& events,
                    const Usage& usage) final {
    open(acceptance);
    for (const Event& event : events) write(event);
    return body(usage);
  }

  std::string write(const Event& event) final {
    std::string text;
    for (const Part& part : event.parts) {
      const bool is_name = part.kind == TENON_PART_CALL;
      const tenon_part_kind kind = part.kind == TENON_PART_ARGUMENTS ? TENON_PART_CALL : part.kind;
      if (is_name || blocks_.empty() || blocks_.back().kind != kind) {
        if (!blocks_.empty()) text += end_block(blocks_.back());
        text += begin_block(
            blocks_.emplace_back(Block{kind, blocks_.size(), is_name ? part.text : ""}));
      }
      if (is_name) continue;
      blocks_.back().text += part.text;
      text += extend_block(blocks_.back(), part.text);
    }
    if (!event.finish) return text;
    last_ = event;
    if (is_prewarm_) return text;
    if (blocks_.empty()) text += begin_block(blocks_.emplace_back(Block{TENON_PART_TEXT}));
    blocks_.back().is_cut = event.finish == Finish::length;
    return text + end_block(blocks_.back());
  }

 protected:
  struct Block {
    tenon_part_kind kind;  ///< Never ARGUMENTS: they are a call's text.
    size_t index = 0;
    std::string name;  ///< Of a call's tool.
    std::string text;
    bool is_cut = false;
  };

  // Server-sent events.
  virtual std::string begin_block(const Block& block) = 0;
  virtual std::string extend_block(const Block& block, const std::string& more) = 0;
  virtual std::string end_block(const Block& block) = 0;

  /// The whole reply.
  virtual std::string body(const Usage& usage) = 0;

  const std::vector<Block>& blocks() const { return blocks_; }
  const Event& last_event() const { return last_; }
  bool is_prewarm() const { return is_prewarm_; }

 private:
  bool is_prewarm_;
  std::vector<Block> blocks_;
  Event last_;
};

}  // namespace tenon::server
