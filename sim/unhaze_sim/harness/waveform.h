// The dump of every signal, over a span of cycles. It does nothing in a build without tracing.
#pragma once
#include <cerrno>

#include "Vunhaze.h"
#include "memory.h"

#if VM_TRACE
#include "verilated_vcd_c.h"

struct Waveform : VerilatedVcdFile {
    int error = 0;  // errno of the first write that failed
    uint64_t first, last;
    VerilatedVcdC trace{this};

    Waveform(Vunhaze& top, const Settings& s) : first(s.first_traced), last(s.last_traced) {
        top.contextp()->traceEverOn(true);
        top.trace(&trace, 99);
    }

    void begin(const char* path) { trace.open(path); }

    // Verilator would abort the process at a failure.
    ssize_t write(const char* bytes, ssize_t count) override {
        ssize_t written = error ? count : VerilatedVcdFile::write(bytes, count);
        if (written >= 0 || errno == EINTR) return written;
        error = errno;
        return count;
    }

    // A cycle starts at ten times its number, and each later edge in it is one tick on.
    void dump(uint64_t cycle) {
        time = std::max(time + 1, 10 * cycle);
        if (trace.isOpen() && first <= cycle && cycle <= last) trace.dump(time);
    }

    void flush() { trace.flush(); }

  private:
    uint64_t time = 0;
};
#else
struct Waveform {
    int error = 0;
    Waveform(Vunhaze&, const Settings&) {}
    void begin(const char*) {}
    void dump(uint64_t) {}
    void flush() {}
};
#endif
