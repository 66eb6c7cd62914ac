// Videos are read by ffprobe and ffmpeg, in processes of their own, from their stdin alone.

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <sstream>
#include <system_error>
#include <utility>
#include <vector>

#include "core/support/parse_number.hpp"
#include "core/support/text.hpp"
#include "core/support/write_all.hpp"
#include "loaders/files/child_process.hpp"
#include "loaders/media/decoders.hpp"

namespace tenon {
namespace media {
namespace {

using Arguments = std::vector<std::string>;

constexpr std::chrono::seconds time_limit{300};
constexpr uint32_t max_video_frames = 1 << 20;

[[noreturn]] void fail_as_unreadable(std::string_view cause) {
  fail(ErrorKind::invalid_argument, "is not a video that can be read: {}", cause);
}

/// A file without a name.
class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view content = {}) : file_(std::tmpfile(), std::fclose) {
    const std::error_code error =
        file_ ? write_all(descriptor(), content) : std::error_code(errno, std::generic_category());
    if (error)
      fail(ErrorKind::io, "cannot write a temporary file for a video: {}", error.message());
    ::lseek(descriptor(), 0, SEEK_SET);
  }

  int descriptor() const { return fileno(file_.get()); }

  std::string start() const {
    std::string text(size_t{1} << 16, '\0');
    text.resize(std::max<ssize_t>(::pread(descriptor(), text.data(), text.size(), 0), 0));
    return text;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

/// One run of either program over a video.
class Ffmpeg {
 public:
  Ffmpeg(const char* program, std::string_view video, const Arguments& after_input)
      : input_(video) {
    // Only containers that hold their own frames: a playlist could name any file or address.
    // The cache protocol lets it seek, to an index at the end.
    Arguments arguments{program,
                        "-loglevel",
                        "error",
                        "-protocol_whitelist",
                        "cache,pipe",
                        "-format_whitelist",
                        "mov,matroska,avi,mpegts,mpeg,ogg,flv,asf,gif",
                        "-max_pixels",
                        std::to_string(max_image_pixels),
                        "-read_ahead_limit",
                        "-1",
                        "-i",
                        "cache:pipe:0"};
    arguments.insert(arguments.end(), after_input.begin(), after_input.end());
    try {
      process_.emplace(arguments, ChildProcess::Streams{input_.descriptor(), errors_.descriptor()});
    } catch (const std::system_error& error) {
      fail(ErrorKind::unsupported,
           "a video needs the program {}, which does not start: {}; install "
           "ffmpeg, and have it in PATH",
           program, error.code().message());
    }
  }

  /// False if its output ends first.
  bool read(std::span<char> out) {
    while (!out.empty()) {
      if (unread_.empty() && !refill()) return false;
      const size_t count = unread_.copy(out.data(), out.size());
      unread_.remove_prefix(count);
      out = out.subspan(count);
    }
    return true;
  }

  std::optional<std::string> read_line() {
    std::string line;
    for (char c = 0; read({&c, 1}); line += c) {
      if (c == '\n') return line;
    }
    return std::nullopt;
  }

  bool has_said(std::string_view words) const { return contains(errors_.start(), words); }

  /// With the program's own complaint, if it has one.
  [[noreturn]] void reject(std::string_view otherwise) const {
    std::istringstream lines(errors_.start());
    for (std::string line; std::getline(lines, line);) {
      // The cache complains even of whole files. An indented line counts repetitions.
      if (line.starts_with("[cache") || line.starts_with(' ')) continue;
      if (line.starts_with('[')) line.erase(0, line.find(']') + 1);  // A component and its address.
      fail_as_unreadable(contains(line, "not on whitelist")
                             ? "its format is not a container of video"
                             : trim(line));
    }
    fail_as_unreadable(otherwise);
  }

 private:
  bool refill() {
    const std::optional<size_t> count = process_->read(buffer_, deadline_);
    if (!count) fail(ErrorKind::invalid_argument, "takes over {} s to decode", time_limit.count());
    unread_ = {buffer_.data(), *count};
    return *count > 0;
  }

  TemporaryFile input_;
  TemporaryFile errors_;
  std::optional<ChildProcess> process_;
  ChildProcess::Clock::time_point deadline_ = ChildProcess::Clock::now() + time_limit;
  std::vector<char> buffer_ = std::vector<char>(size_t{1} << 16);
  std::string_view unread_;
};

/// An expression that holds for these frames. ffmpeg limits its depth, so it is a balanced tree.
std::string selection_of(std::span<const uint32_t> frames) {
  if (frames.size() == 1) return fmt::format("eq(n,{})", frames.front());
  const size_t half = frames.size() / 2;
  return fmt::format("if(lt(n,{}),{},{})", frames[half], selection_of(frames.first(half)),
                     selection_of(frames.subspan(half)));
}

class VideoFile final : public MediaFile {
 public:
  VideoFile(std::string own_name, std::string_view bytes,
            const std::shared_ptr<MemoryAccount>& account)
      : MediaFile(std::move(own_name), bytes, max_video_bytes, account) {
    with_name([&] { probe(); });
  }

  void decode(std::span<const uint32_t> frames, const FrameSink& take) const override {
    // With a second between them, the chosen frames are neither dropped nor repeated.
    Ffmpeg ffmpeg("ffmpeg", bytes(),
                  {"-nostdin", "-map", "0:V:0", "-vf",
                   fmt::format("select='{}',setpts=N/TB", selection_of(frames)), "-r", "1",
                   "-frames:v", std::to_string(frames.size()), "-pix_fmt", "rgb24", "-c:v", "ppm",
                   "-f", "image2pipe", "pipe:1"});
    for (const uint32_t index : frames) {
      Reservation memory;
      Image frame;
      with_name([&] { frame = read_frame(ffmpeg, index, memory); });
      take(std::move(frame));
    }
  }

 private:
  /// Counts packets, which needs no decoding. Those marked D lie outside the part that is played.
  void probe() {
    Ffmpeg ffprobe("ffprobe", bytes(),
                   {"-select_streams", "V:0", "-of", "default=noprint_wrappers=1", "-show_entries",
                    "packet=flags:stream=width,height,avg_frame_rate,r_frame_rate"});
    frame_count = 0;
    Extent stated;
    while (const std::optional<std::string> line = ffprobe.read_line()) {
      const std::string_view key = std::string_view(*line).substr(0, line->find('='));
      const std::string_view value = std::string_view(*line).substr(line->find('=') + 1);
      if (key == "flags" && !contains(value, "D")) ++frame_count;
      if (key == "width") stated.width = parse_number<uint32_t>(value).value_or(0);
      if (key == "height") stated.height = parse_number<uint32_t>(value).value_or(0);
      if (key.ends_with("frame_rate")) read_rate(value, key.starts_with("avg"));
      if (frame_count > max_video_frames) {
        fail(ErrorKind::invalid_argument, "has over {} frames", max_video_frames);
      }
    }
    if (ffprobe.has_said("File ended prematurely") || ffprobe.has_said("partial file")) {
      fail_as_unreadable("it is cut short");
    }
    if (frame_count == 0 || !is_video()) ffprobe.reject("it has no video stream");
    admit(stated);
  }

  /// A fraction, which is 0/0 if it is unknown.
  void read_rate(std::string_view text, bool is_average) {
    const size_t slash = text.find('/');
    const double frames = parse_number<uint32_t>(text.substr(0, slash)).value_or(0);
    const double seconds = parse_number<uint32_t>(text.substr(slash + 1)).value_or(0);
    if (frames > 0 && seconds > 0 && (is_average || fps == 0)) fps = frames / seconds;
  }

  /// A PPM image: a line each for "P6", the size and the largest level, and then the pixels.
  Image read_frame(Ffmpeg& ffmpeg, uint32_t index, Reservation& memory) const {
    std::string header;
    for (int line = 0; line < 3; ++line) header += ffmpeg.read_line().value_or("") + ' ';
    std::string magic;
    Extent extent;
    std::istringstream(header) >> magic >> extent.width >> extent.height;
    memory = admit(extent);
    Image frame(extent);
    if (extent.area() == 0 ||
        !ffmpeg.read({reinterpret_cast<char*>(frame.pixels.data()), frame.pixels.size()})) {
      ffmpeg.reject(fmt::format("it ends before frame {} of {}", index + 1, frame_count));
    }
    return frame;
  }
};

}  // namespace
}  // namespace media

std::shared_ptr<const Media> open_video(std::string name, std::string_view bytes,
                                        const std::shared_ptr<MemoryAccount>& account) {
  return std::make_shared<media::VideoFile>(std::move(name), bytes, account);
}

}  // namespace tenon
