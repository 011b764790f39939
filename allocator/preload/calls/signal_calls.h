#pragma once

namespace farheap {

// Call when the process starts. See Process::NoteUnhandledSignal.
void FindUnhandledSignals();
// Call before a signal gets a handler.
void NoteSignalMayBeHandled(int number);

}  // namespace farheap
