#include "common/os/proc_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>
#include <fstream>
#include <iterator>
#include <sstream>

#include "common/base/format.h"
#include "common/os/read_file.h"
#include "common/text/text.h"

namespace farheap {
namespace {

// PF_IO_WORKER and PF_USER_WORKER.
constexpr uint64_t kWorkerFlags = 0x10 | 0x4000;

// The numbers among the names in a directory.
Result<std::vector<int>> ListNumbers(const std::string& directory) {
  const Result<std::vector<std::string>> names = ListDirectory(directory);
  if (!names) return names.error();
  std::vector<int> numbers;
  for (const std::string& name : *names) {
    char* end = nullptr;
    const long number = std::strtol(name.c_str(), &end, 10);
    if (*end == '\0') numbers.push_back(static_cast<int>(number));
  }
  return numbers;
}

Result<std::string> ReadLink(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  if (size < 0) return SystemError("cannot read " + path);
  return std::string(target.data(), static_cast<size_t>(size));
}

std::vector<std::string> ReadWords(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

// Those after the name, which may hold any character. The first has the number 3 in proc(5).
std::vector<std::string_view> StatFields(std::string_view line) {
  const size_t close = line.rfind(") ");
  return Split(close == std::string::npos ? "" : line.substr(close + 2), ' ');
}

uint64_t StatField(const std::vector<std::string_view>& fields, size_t number) {
  return std::strtoull(fields.at(number - 3).data(), nullptr, 10);
}

ProcessSize SizeIn(const ProcDirectory& directory) {
  ProcessSize size;
  uint64_t shared = 0;
  uint64_t unused = 0;
  std::istringstream(ReadTrimmed(directory.Path("statm"))) >> size.mapped >> size.anonymous >> shared >>
      unused >> unused >> size.writable;
  size.anonymous -= std::min(size.anonymous, shared);
  return size;
}

}  // namespace

std::optional<ProcessStat> ProcessStat::Read(pid_t pid, pid_t tid) {
  const std::string line =
      ReadTrimmed((tid == 0 ? ProcDirectory::Of(pid) : ProcDirectory::Of(pid, tid)).Path("stat"));
  const std::vector<std::string_view> fields = StatFields(line);
  if (fields.empty()) return std::nullopt;
  const size_t open = line.find('(');
  const size_t close = line.rfind(") ");
  const auto field = [&](size_t number) { return StatField(fields, number); };
  ProcessStat stat{.pid = pid,
                   .parent = static_cast<pid_t>(field(4)),
                   .name = line.substr(open + 1, close - open - 1),
                   .state = fields[0][0],
                   .kernel_worker = (field(9) & kWorkerFlags) != 0,
                   .in_exec = field(23) != 0 && field(26) == 0,  // Exec sets the start of the code last.
                   .threads = field(20),
                   .started_at = field(22),
                   .cpu_ticks = field(14) + field(15),
                   .mapped_bytes = field(23),
                   .resident_pages = field(24),
                   .stack_start = field(28),
                   .environment_bytes = field(51) - field(50),
                   .exit_status = static_cast<int>(field(52))};
  if ((stat.state == 'Z' || stat.state == 'X') && stat.threads <= 1) return std::nullopt;
  return stat;
}

ProcessSize ProcessSize::Read(pid_t pid) {
  const ProcessSize size = SizeIn(ProcDirectory::Of(pid));
  return size.mapped != 0 ? size : SizeIn(ProcDirectory::OfLiveThread(pid));
}

SystemCallState SystemCallState::Read(pid_t pid, pid_t tid) {
  const std::string text = ReadTrimmed(ProcDirectory::Of(pid, tid).Path("syscall"));
  char* next = nullptr;
  const long number = std::strtol(text.c_str(), &next, 10);
  if (next == text.c_str()) return {};
  SystemCallState state{.known = true, .number = number};
  if (number < 0) return state;
  for (uint64_t& argument : state.arguments) argument = std::strtoull(next, &next, 16);
  return state;
}

std::string_view ProcFields::Text(std::string_view key) const {
  for (const std::string_view line : Split(text_, '\n')) {
    // Some lines of ksm_stat have no colon.
    if (!line.starts_with(key) || line.find_first_of(": ", key.size()) != key.size()) continue;
    const std::string_view rest = Trim(line.substr(key.size()));
    return rest.starts_with(':') ? Trim(rest.substr(1)) : rest;
  }
  return {};
}

std::vector<uint64_t> ProcFields::Numbers(std::string_view key) const {
  std::vector<uint64_t> numbers;
  for (std::string_view rest = Text(key);;) {
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), number);
    if (error != std::errc()) return numbers;
    numbers.push_back(number);
    rest = Trim({end, rest.end()});
  }
}

std::optional<uint64_t> ProcFields::Number(std::string_view key) const {
  const std::vector<uint64_t> numbers = Numbers(key);
  return numbers.empty() ? std::nullopt : std::optional(numbers[0]);
}

uint64_t ProcFields::Mask(std::string_view key) const {
  return std::strtoull(std::string(Text(key)).c_str(), nullptr, 16);
}

uint64_t ProcFields::Bytes(std::string_view key) const { return Number(key).value_or(0) * kKiB; }

ProcDirectory ProcDirectory::Of(pid_t pid) { return ProcDirectory(Format("/proc/{}", pid)); }

ProcDirectory ProcDirectory::Of(pid_t pid, pid_t tid) {
  return ProcDirectory(Format("/proc/{}/task/{}", pid, tid));
}

ProcDirectory ProcDirectory::OfLiveThread(pid_t pid) {
  if (SizeIn(Of(pid)).mapped != 0) return Of(pid);
  for (const pid_t tid : ListThreads(pid)) {
    if (SizeIn(Of(pid, tid)).mapped != 0) return Of(pid, tid);
  }
  return Of(pid);
}

std::string ProcDirectory::Path(std::string_view name) const { return Format("{}/{}", path_, name); }
std::string ProcDirectory::WaitChannel() const { return ReadTrimmed(Path("wchan")); }

std::vector<pid_t> ProcDirectory::Children() const {
  std::ifstream file(Path("children"));
  return {std::istream_iterator<pid_t>(file), {}};
}

std::string ProcDirectory::Name() const { return ReadTrimmed(Path("comm")); }
std::string ProcDirectory::Program() const { return ReadLink(Path("exe")).value_or(""); }
std::vector<std::string> ProcDirectory::CommandLine() const { return ReadWords(Path("cmdline")); }
std::string ProcDirectory::Cgroups() const { return ReadTrimmed(Path("cgroup")); }
ProcFields ProcDirectory::Status() const { return ProcFields(ReadTrimmed(Path("status"))); }
ProcFields ProcDirectory::MemoryTotals() const { return ProcFields(ReadTrimmed(Path("smaps_rollup"))); }
ProcFields ProcDirectory::MergingStatistics() const { return ProcFields(ReadTrimmed(Path("ksm_stat"))); }

std::optional<std::string> ProcDirectory::Variable(std::string_view name) const {
  for (const std::string& entry : ReadWords(Path("environ"))) {
    if (entry.starts_with(name) && entry[name.size()] == '=') return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

std::map<uint64_t, uint64_t> ProcDirectory::AuxiliaryVector() const {
  const std::string bytes = ReadFile(Path("auxv")).value_or("");
  std::map<uint64_t, uint64_t> entries;
  std::array<uint64_t, 2> entry{};
  for (size_t at = 0; at + sizeof entry <= bytes.size(); at += sizeof entry) {
    std::memcpy(entry.data(), &bytes[at], sizeof entry);
    entries[entry[0]] = entry[1];
  }
  return entries;
}

ino_t ProcDirectory::Namespace(std::string_view kind) const {
  // The link is like "mnt:[4026531841]". Reading it costs much less than following it.
  const std::string link = ReadLink(Path(Format("ns/{}", kind))).value_or("");
  return std::strtoull(link.c_str() + (link.find('[') + 1), nullptr, 10);
}

std::optional<int> ProcDirectory::Core() const {
  const std::string line = ReadTrimmed(Path("stat"));
  const std::vector<std::string_view> fields = StatFields(line);
  return fields.empty() ? std::nullopt : std::optional(static_cast<int>(StatField(fields, 39)));
}

std::optional<std::chrono::nanoseconds> ProcDirectory::RunTime() const {
  const std::string line = ReadTrimmed(Path("schedstat"));
  if (line.empty()) return std::nullopt;
  return std::chrono::nanoseconds(std::strtoll(line.c_str(), nullptr, 10));
}

Result<std::vector<OpenDescriptor>> ProcDirectory::Descriptors() const {
  const Result<std::vector<int>> numbers = ListNumbers(Path("fd"));
  if (!numbers) return numbers.error();
  std::vector<OpenDescriptor> descriptors;
  for (const int number : *numbers) {
    const Result<std::string> target = DescriptorTarget(number);
    if (!target && target.error().code != ENOENT) return target.error();
    if (target) descriptors.push_back({number, *target});
  }
  return descriptors;
}

Result<std::string> ProcDirectory::DescriptorTarget(int number) const {
  Result<std::string> target = ReadLink(Path(Format("fd/{}", number)));
  // Only a path can be too long.
  return !target && target.error().code == ENAMETOOLONG ? std::string("/") : target;
}

ProcFields ProcDirectory::DescriptorInfo(int number) const {
  return ProcFields(ReadTrimmed(Path(Format("fdinfo/{}", number))));
}

size_t ProcDirectory::DescriptorCount() const {
  struct stat status{};
  return stat(Path("fd").c_str(), &status) == 0 ? static_cast<size_t>(status.st_size) : 0;
}

std::optional<RingFiles> ProcDirectory::FilesOfRing(int number) const {
  const std::string text = ReadFile(Path(Format("fdinfo/{}", number)), 256 * kMiB).value_or("");
  const size_t begin = text.find("\nUserFiles:");
  if (begin == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> lines =
      Split(std::string_view{text}.substr(begin, text.find("\nUserBufs:", begin) - begin), '\n');
  RingFiles files{ProcFields(std::string(lines[0])).Number("UserFiles").value_or(0)};
  for (const std::string_view line : std::span(lines).subspan(1))
    files.names.emplace_back(Trim(line.substr(line.find(':') + 1)));
  return files;
}

Result<uint64_t> ProcDirectory::KernelTlsReceivers() const {
  const Fd file = Open("net/tls_stat", O_RDONLY);
  // The file comes with the kernel's module.
  if (!file && errno == ENOENT) return uint64_t{0};
  std::array<char, 2 * kPageSize> text;
  const ssize_t size = file ? read(file.get(), text.data(), text.size()) : -1;
  if (size < 0) return SystemError("cannot read " + Path("net/tls_stat"));
  const ProcFields counts(std::string(text.data(), static_cast<size_t>(size)));
  return counts.Number("TlsCurrRxSw").value_or(1) + counts.Number("TlsCurrRxDevice").value_or(1);
}

Fd ProcDirectory::Open(std::string_view name, int flags) const {
  return Fd(open(Path(name).c_str(), flags | O_CLOEXEC));
}

std::vector<Mount> ReadMounts(const Fd& file) {
  std::string text;
  std::array<char, 4 * kPageSize> part;
  for (ssize_t size = 0; (size = pread(file.get(), part.data(), part.size(), std::ssize(text))) != 0;) {
    if (size < 0) return {};
    text.append(part.data(), static_cast<size_t>(size));
  }
  std::vector<Mount> mounts;
  for (const std::string_view line : Split(text, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 2) return {};
    char* colon = nullptr;
    const unsigned long major = std::strtoul(fields[2].data(), &colon, 10);
    mounts.push_back({std::strtoull(line.data(), nullptr, 10), major != 0, std::string(fields[4]),
                      std::string(dash[1]), makedev(major, std::strtoul(colon + 1, nullptr, 10))});
  }
  return mounts;
}

std::vector<ProcFields> ReadCryptoAlgorithms() {
  const std::string text = ReadTrimmed("/proc/crypto");
  std::vector<ProcFields> algorithms;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 2) {
    end = std::min(text.find("\n\n", at), text.size());
    algorithms.emplace_back(text.substr(at, end - at));
  }
  return algorithms;
}

std::vector<pid_t> ListProcesses() { return ListNumbers("/proc").value_or({}); }

std::vector<pid_t> ListThreads(pid_t pid) {
  return ListNumbers(ProcDirectory::Of(pid).Path("task")).value_or({});
}

}  // namespace farheap
