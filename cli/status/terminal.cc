#include "cli/status/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "common/text/text.h"

namespace farheap {
namespace {

// The other screen, with no cursor and no wrapping; and back.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeave = "\x1b[?7h\x1b[?25h\x1b[?1049l";

void Send(std::string_view text) {
  (void)std::fwrite(text.data(), 1, text.size(), stdout);
  (void)std::fflush(stdout);
}

}  // namespace

bool Terminal::SpeaksUtf8() {
  for (const char* variable : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const char* locale = std::getenv(variable);
    if (locale != nullptr && *locale != '\0') return Lowercase(locale).find(".utf") != std::string::npos;
  }
  return false;
}

Terminal::Terminal() {
  sigset_t handled{};
  sigemptyset(&handled);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH}) sigaddset(&handled, signal);
  signals_.Reset(signalfd(-1, &handled, SFD_CLOEXEC));
  pthread_sigmask(SIG_BLOCK, signals_ ? &handled : nullptr, &old_mask_);
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) old_modes_ = modes;
  Enter();
}

Terminal::~Terminal() {
  Leave();
  pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
}

void Terminal::Enter() {
  if (old_modes_) {
    termios modes = *old_modes_;
    modes.c_lflag &= ~tcflag_t{ICANON | ECHO};
    modes.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  Send(kEnter);
}

void Terminal::Leave() {
  Send(kLeave);
  if (old_modes_) tcsetattr(STDIN_FILENO, TCSANOW, &*old_modes_);
}

ScreenSize Terminal::Size() const {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) return {};
  return {size.ws_row, size.ws_col};
}

void Terminal::Draw(std::string_view lines) {
  // A newline after the last row would scroll.
  if (lines.ends_with('\n')) lines.remove_suffix(1);
  // Each line is erased first: erasing afterwards would take the last column with it.
  std::string output = "\x1b[H";
  for (size_t end = 0; (end = lines.find('\n')) != std::string_view::npos; lines.remove_prefix(end + 1)) {
    output.append("\x1b[K").append(lines.substr(0, end + 1));
  }
  Send(output.append("\x1b[J").append(lines));
}

Terminal::Event Terminal::WaitUntil(Time deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    std::array<pollfd, 2> sources = {{{signals_.get(), POLLIN}, {old_modes_ ? STDIN_FILENO : -1, POLLIN}}};
    poll(sources.data(), sources.size(), static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX)));
    if (sources[0].revents != 0) return TakeSignal();
    if (sources[1].revents != 0) {
      char key = 0;
      if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q') return Event::kQuit;
    } else if (left <= 0) {
      return Event::kTimeout;
    }
  }
}

Terminal::Event Terminal::TakeSignal() {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) < 0 || signal.ssi_signo == SIGWINCH) return Event::kRedraw;
  if (signal.ssi_signo != SIGTSTP) return Event::kQuit;
  Leave();
  (void)raise(SIGSTOP);
  Enter();
  return Event::kRedraw;
}

}  // namespace farheap
