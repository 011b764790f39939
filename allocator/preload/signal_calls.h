#pragma once

namespace farheap {

// Call when the process starts. See Process::NoteUnhandledSignal.
void FindUnhandledSignals();

}  // namespace farheap
