#pragma once

#include <span>

#include "pager/protocol/credentials.h"
#include "pager/protocol/text_buffer.h"

namespace farheap {

// Tells the pager the name of the program that the job will run.
inline constexpr char kProgramVariable[] = "FARHEAP_JOB_PROGRAM";
// Tells the pager that the command has no preload. It is one of the next three, or the directory of a cgroup
// to attach.
inline constexpr char kEntryVariable[] = "FARHEAP_JOB_ENTRY";
// The pager reports only once it has attached to the process.
inline constexpr char kRunningCommand[] = "running";
// The same, with the descendants that the process has.
inline constexpr char kRunningTree[] = "tree";
// The pager attaches once the process has executed the program.
inline constexpr char kStaticCommand[] = "static";
// A starting pager writes one line here: '+' and the value of kJobVariable, or '-' and why it failed. After
// attaching, the '+' is followed by the reasons for processes that it has refused, each after kNextRefusal.
inline constexpr int kLaunchReportFd = 3;
inline constexpr char kNextRefusal = '|';
inline constexpr size_t kMaxLaunchFlags = 256;

inline constexpr std::string_view kPreloadName = "libfarheap_preload.so";
// From the prefix of an installation.
inline constexpr char kPagerProgram[] = "libexec/farheap/farheap-pager";

using LaunchReport = TextBuffer<kMaxJobText>;

// Starts the pager `program` for the process `command` and waits until it is ready. `wait` never sees it.
// On success `report` is the value of kJobVariable, otherwise the reason. Allocates nothing.
bool LaunchPager(const char* program, long command, std::span<const char* const> flags,
                 char* const* environment, LaunchReport& report);

}  // namespace farheap
