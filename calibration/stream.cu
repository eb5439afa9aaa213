// All SMs sweep a buffer n times, 16 bytes to a thread.
#include "common.cuh"

enum { READ, WRITE, COPY, UPDATE };

// `tiles` of four accesses by each thread of a block. With `turn`, another block takes a tile in each sweep.
extern "C" __global__ void stream(char* data, int n, u32 tiles, u32 turn) {
    const u32 row = 16 * blockDim.x;
    u32 seen = 0;
    for (int i = 0; i < n; i++) {
#pragma unroll 1
        for (u32 tile = (blockIdx.x + i * turn) % gridDim.x; tile < tiles; tile += gridDim.x) {
            char* at = data + (OP == COPY ? 2ull : 4ull) * row * tile + 16 * threadIdx.x;
            u32 values[4] = {};
            for (int u = 0; u < (OP == WRITE ? 0 : OP == COPY ? 2 : 4); u++) values[u] = load_past_l1<16>(at + u * row);
            for (int u = 0; u < 4; u++) {
                if (OP == READ) seen |= values[u];
                if (OP == WRITE || OP == UPDATE) store_global<16>(at + u * row, values[u] + i);
                if (OP == COPY && u >= 2) store_global<16>(at + (2ull * tiles + u - 2) * row, values[u - 2]);
            }
        }
    }
    if (seen) data[0] = 1;
}

// One load at a time in each warp, so that an iteration takes one latency. A copy shows how long reads wait behind writes.
extern "C" __global__ void trickle(char* from, char* to, int n) {
    u64 at = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    u32 seen = 0;
#pragma unroll 1
    for (int i = 0; i < n; i++, at += 4 * gridDim.x * blockDim.x) {
        seen = load_global<4>(after(from + at, seen));
        if (OP == COPY) store_global<4>(to + at, seen);
    }
    if (seen) to[0] = 1;
}

// One word for each thread, `stride` bytes from the next.
extern "C" __global__ void strided(char* data, u32 stride) {
    if (load_global<4>(data + (u64)(blockIdx.x * blockDim.x + threadIdx.x) * stride)) data[0] = 1;
}
