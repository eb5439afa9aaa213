// Runs a compiled set of patterns over 7-bit text, one thread per record, reading 16 characters at a time.
extern "C" __global__ void automaton_scan(int* __restrict__ hits, int* __restrict__ first_hit,
                                          const uint4* __restrict__ text,
                                          const unsigned short* __restrict__ transitions,
                                          const unsigned char* __restrict__ accepting, int records, int chunks) {
    int record = blockIdx.x * blockDim.x + threadIdx.x;
    if (record >= records) return;
    int state = 0, count = 0, first = -1;
    for (int chunk = 0; chunk < chunks; chunk++) {
        uint4 loaded = text[(size_t)record * chunks + chunk];
        unsigned words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
        for (int k = 0; k < 16; k++) {
            state = transitions[128 * state + ((words[k / 4] >> (8 * (k % 4))) & 127)];
            if (accepting[state]) {
                if (count == 0) first = 16 * chunk + k;
                count++;
            }
        }
    }
    hits[record] = count;
    first_hit[record] = first;
}
