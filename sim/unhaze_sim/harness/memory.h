// The DRAM behind the AXI ports: its timing, and the rules that every master must keep.
#pragma once
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <random>
#include <string>
#include <vector>

// Filled by device.py, field for field.
struct Settings {
    uint64_t bus_bytes, burst_beats;
    uint64_t bytes_per_cycle, latency, burst_cycles, block_bytes, outstanding;
    uint64_t stall_percent, seed;  // random stalls on every channel, on top of the model
    uint64_t first_traced, last_traced;
};

struct Buffer {
    uint64_t address, size;
    uint8_t* bytes;
    bool writable;
    uint32_t* stored;  // unless null, the cycle in which each byte was last written
};

struct Memory {
    Settings settings;
    std::vector<Buffer> buffers;
    uint64_t cycle = 0, traffic = 0;
    uint64_t failing_begin = 0, failing_end = 0;  // bursts that touch these addresses get SLVERR
    double free_at = 0;
    std::string violation;
    std::minstd_rand random;

    explicit Memory(const Settings& s) : settings(s), random(s.seed + 1) {}

    bool stalls() { return settings.stall_percent && random() % 100 < settings.stall_percent; }

    void require(bool kept, const char* rule) {
        if (!kept && violation.empty()) violation = std::string(rule) + " in cycle " + std::to_string(cycle);
    }

    Buffer* find(uint64_t address) {
        for (auto& buffer : buffers)
            if (address - buffer.address < buffer.size) return &buffer;
        return nullptr;
    }

    // Queues a burst behind all ports' earlier ones. Returns the cycle of its first data or its response.
    uint64_t charge(uint64_t address, uint64_t bytes) {
        uint64_t block = settings.block_bytes;
        uint64_t charged = ((address + bytes - 1) / block - address / block + 1) * block;
        double start = std::max(free_at, double(cycle));
        free_at = start + double(charged) / settings.bytes_per_cycle;
        traffic += charged;
        return uint64_t(start) + settings.latency;
    }
};

struct AddressPins {
    uint8_t *valid, *ready, *len;
    uint32_t* addr;
};

struct ReadPins {
    AddressPins address;
    uint8_t *valid, *ready, *last, *resp;
    void* data;
};

struct WritePins {
    AddressPins address;
    uint8_t *valid, *ready, *last;
    void *data, *strb;
    uint8_t *bvalid, *bready, *bresp;
};

// One AXI port. `sample` sees the pins just before a rising edge, and `drive` sets them just after.
class Port {
  public:
    ReadPins r{};
    WritePins w{};  // all null on a port that only reads

    explicit Port(Memory& memory) : memory(memory), bus(memory.settings.bus_bytes) {}

    bool quiet() const { return reads.empty() && writes.empty() && responses.empty(); }

    void sample() {
        if (accept(r.address, read_offer, reads)) reads.back().due = charge(reads.back());
        read_taken = *r.valid && *r.ready;
        if (read_taken && ++reads.front().beat == reads.front().beats) {
            reads.pop_front();
            read_resumes = memory.cycle + memory.settings.burst_cycles;
        }
        if (!w.valid) return;
        sample_write_data();
        accept(w.address, write_offer, writes);
        response_taken = *w.bvalid && *w.bready;
        if (response_taken) responses.pop_front();
    }

    void drive() {
        // Reads come first, and keep a place, so that both channels may be taken in one cycle.
        uint64_t open = reads.size() + writes.size() + responses.size();
        *r.address.ready = open < memory.settings.outstanding && !memory.stalls();
        if (!*r.valid || read_taken) drive_read_data();
        if (!w.valid) return;
        *w.address.ready = open + 1 < memory.settings.outstanding && !memory.stalls();
        *w.ready = !writes.empty() && memory.cycle >= write_resumes && !memory.stalls();
        if (*w.bvalid && !response_taken) return;
        *w.bvalid = !responses.empty() && memory.cycle >= responses.front().due && !memory.stalls();
        if (*w.bvalid) commit(responses.front());
    }

  private:
    struct Burst {
        uint64_t address, beats, beat = 0, due = 0;
        uint8_t response = 0;
        std::vector<uint8_t> data;
        std::vector<uint16_t> strobes;
    };
    struct Offer {
        bool waiting = false;
        uint8_t payload[20];
    };

    Memory& memory;
    const uint64_t bus;
    std::deque<Burst> reads, writes, responses;
    Offer read_offer, write_offer, data_offer;
    uint64_t read_resumes = 0, write_resumes = 0;
    bool read_taken = false, response_taken = false;

    uint64_t charge(const Burst& burst) { return memory.charge(burst.address, burst.beats * bus); }

    bool handshake(Offer& offer, bool valid, bool ready, const uint8_t (&payload)[20]) {
        if (offer.waiting)
            memory.require(valid && !memcmp(offer.payload, payload, sizeof payload), "a payload changed before it was taken");
        offer.waiting = valid && !ready;
        memcpy(offer.payload, payload, sizeof payload);
        return valid && ready;
    }

    bool accept(const AddressPins& pins, Offer& offer, std::deque<Burst>& queue) {
        if (!*pins.valid && !offer.waiting) return false;
        uint8_t payload[20] = {*pins.len};
        memcpy(payload + 1, pins.addr, 4);
        if (!handshake(offer, *pins.valid, *pins.ready, payload)) return false;
        Burst burst{*pins.addr, *pins.len + 1u};
        uint64_t end = burst.address + burst.beats * bus;
        memory.require(burst.beats <= memory.settings.burst_beats, "a burst was too long");
        memory.require(burst.address % bus == 0, "a burst was not aligned to the bus");
        memory.require(burst.address / 4096 == (end - 1) / 4096, "a burst crossed 4 KiB");
        if (burst.address < memory.failing_end && end > memory.failing_begin) burst.response = 2;
        queue.push_back(std::move(burst));
        return true;
    }

    void drive_read_data() {
        *r.valid = !reads.empty() && memory.cycle >= std::max(reads.front().due, read_resumes + 1) && !memory.stalls();
        if (!*r.valid) return;
        const Burst& burst = reads.front();
        uint64_t address = burst.address + burst.beat * bus;
        Buffer* buffer = memory.find(address);
        if (buffer && !burst.response) memcpy(r.data, buffer->bytes + (address - buffer->address), bus);
        *r.resp = buffer ? burst.response : 3;
        *r.last = burst.beat + 1 == burst.beats;
    }

    void sample_write_data() {
        if (!*w.valid && !data_offer.waiting) return;
        uint8_t payload[20] = {0, 0, *w.last};
        memcpy(payload, w.strb, bus / 8);
        memcpy(payload + 3, w.data, bus);
        if (!handshake(data_offer, *w.valid, *w.ready, payload)) return;
        Burst& burst = writes.front();
        burst.data.insert(burst.data.end(), payload + 3, payload + 3 + bus);
        burst.strobes.push_back(payload[0] | payload[1] << 8);
        bool last = ++burst.beat == burst.beats;
        memory.require(*w.last == last, "WLAST did not match the burst's length");
        if (!last) return;
        burst.due = charge(burst);
        write_resumes = memory.cycle + 1 + memory.settings.burst_cycles;
        responses.push_back(std::move(burst));
        writes.pop_front();
    }

    // Data lands only with its response, so that a read which does not wait for that gets stale bytes.
    void commit(const Burst& burst) {
        *w.bresp = burst.response;
        for (uint64_t beat = 0; beat < burst.beats && !burst.response; beat++) {
            if (!burst.strobes[beat]) continue;
            uint64_t address = burst.address + beat * bus;
            Buffer* buffer = memory.find(address);
            memory.require(buffer && buffer->writable, "a write fell outside the given buffers");
            if (!buffer || !buffer->writable) continue;
            for (uint64_t lane = 0; lane < bus; lane++)
                if (burst.strobes[beat] >> lane & 1) {
                    uint64_t offset = address - buffer->address + lane;
                    buffer->bytes[offset] = burst.data[beat * bus + lane];
                    if (buffer->stored) buffer->stored[offset] = memory.cycle;
                }
        }
    }
};
