#pragma once

#include <string>
#include <string_view>

namespace farheap {

// Writes "PROGRAM: MESSAGE" to stderr as one line, in one write. Any thread may call it.
void Log(std::string_view message);

// From now on a stderr that takes nothing, such as a full pipe, does not hold up Log's callers. Lines wait in
// a short queue, and those beyond it are counted. A process that calls this must not fork afterwards.
void LogWithoutBlocking();

// If stderr is a regular file, each line from now on has the time after the program's name.
void LogTimeToFile();

// Whether stderr would take a line now, or does within a moment.
bool LogIsReady();

// Replaces "farheap" as the start of each line. `name` must outlive the process's last message.
void SetLogName(std::string_view name);

// `text` as one line that cannot drive a terminal. It escapes control characters, those that change the
// direction of text, and bytes that are not UTF-8.
std::string Printable(std::string_view text);

}  // namespace farheap
