#include "host/api/media.hpp"

#include "loaders/media/media_file.hpp"

namespace tenon::library {
namespace {

MediaPrompt make_media_prompt(const LoadedModel& model, const tenon_chat& chat,
                              std::span<const tenon_media* const> handles) {
  if (handles.size() > max_media) {
    fail(ErrorKind::invalid_argument, "the chat has {} images and videos, but the limit is {}",
         handles.size(), max_media);
  }
  if ((chat.flags & TENON_CHAT_AS_GIVEN) != 0) {
    fail(ErrorKind::invalid_argument, "a chat with media cannot be TENON_CHAT_AS_GIVEN");
  }
  std::vector<std::shared_ptr<const Media>> media;
  std::vector<bool> is_video;
  for (const tenon_media* handle : handles) {
    const Media& own = *media.emplace_back(required(handle, "media").state);
    model.expect_media(own.is_video() ? TENON_MEDIA_VIDEO : TENON_MEDIA_IMAGE, own.name);
    is_video.push_back(own.is_video());
  }
  const Text& text = *model.text();
  const ChatInput input = read_chat(chat);
  const auto [rendered, places] = text.template_for(input).render(
      input, (chat.flags & TENON_CHAT_CONTINUE) != 0, is_video, markers_of(model.encoder_config()));
  MediaPrompt prompt = expand_media(rendered, places, media,
                                    {model.encoder_config(), text.tokenizer(),
                                     model.model().config().vocabulary, model.model().account()});
  if ((chat.flags & TENON_CHAT_OPEN_ANSWER) != 0) text.style().open_answer(prompt.tokens);
  return prompt;
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_media_create(const tenon_model* model, uint64_t kind, const void* bytes,
                                size_t size, const char* name, tenon_media** media) {
  return guarded([&] {
    cleared(media, "media");
    refuse_inside_callback("tenon_media_create");
    if (kind != TENON_MEDIA_IMAGE && kind != TENON_MEDIA_VIDEO) {
      fail(tenon::ErrorKind::invalid_argument, "kind {} is neither an image nor a video", kind);
    }
    const LoadedModel& state = *required(model, "model").state;
    const std::string own_name(required_text(name, "name"));
    state.expect_media(kind, own_name);
    const std::span file = array(static_cast<const char*>(bytes), size, "bytes");
    const auto open = kind == TENON_MEDIA_VIDEO ? tenon::open_video : tenon::open_image;
    *media = new tenon_media{open(own_name, {file.data(), file.size()}, state.model().account())};
  });
}

void tenon_media_release(tenon_media* media) {
  if (is_usable(media)) delete media;
}

tenon_error* tenon_prompt_create(const tenon_model* model, const tenon_chat* chat,
                                 const tenon_media* const* media, size_t media_count,
                                 tenon_prompt** prompt) {
  return guarded([&] {
    cleared(prompt, "prompt");
    if (media_count > 0) refuse_inside_callback("tenon_prompt_create");
    const LoadedModel& state = *required(model, "model").state;
    const tenon_chat given = read_struct(&required(chat, "chat"), "chat");
    *prompt = new tenon_prompt{
        media_count > 0 ? make_media_prompt(state, given, array(media, media_count, "media"))
                        : tenon::MediaPrompt{tokenize_chat(*state.text(), given)},
        state.text()};
  });
}

void tenon_prompt_release(tenon_prompt* prompt) {
  if (is_usable(prompt)) delete prompt;
}

tenon_error* tenon_prompt_get_ids(const tenon_prompt* prompt, const tenon_token** ids,
                                  size_t* count) {
  return guarded([&] {
    cleared(ids, "ids");
    cleared(count, "count");
    *ids = required(prompt, "prompt").state.tokens.data();
    *count = prompt->state.tokens.size();
  });
}
