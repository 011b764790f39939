#pragma once

// The processes of a job that was detached still have its variable. A file at JobCredentials::DetachedPath
// tells them to start no new pager.

#include "pager/protocol/credentials.h"

namespace farheap {

// `began_at` is when the job's first process started, as ProcessStat counts it, or zero.
void NoteDetachedJob(const JobCredentials& job, uint64_t began_at);

// Removes the files of those jobs of this user that have no process left.
void ForgetEndedDetachedJobs();

}  // namespace farheap
