// Slicing-by-four CRC-32. Each block of 256 threads first builds the tables. Offsets count 32-bit words.
extern "C" __global__ void crc32_packets(unsigned* __restrict__ checksums, const unsigned* __restrict__ payload,
                                         const int* __restrict__ offsets, int packets) {
    __shared__ unsigned tables[4][256];
    unsigned entry = threadIdx.x;
    for (int slice = 0; slice < 4; slice++) {
        for (int bit = 0; bit < 8; bit++) entry = (entry >> 1) ^ (entry & 1 ? 0xedb88320 : 0);
        tables[slice][threadIdx.x] = entry;
    }
    __syncthreads();

    for (int p = blockIdx.x * blockDim.x + threadIdx.x; p < packets; p += gridDim.x * blockDim.x) {
        unsigned crc = 0xffffffff;
        for (int w = offsets[p], end = offsets[p + 1]; w < end; w++) {
            crc ^= payload[w];
            crc = tables[3][crc & 255] ^ tables[2][(crc >> 8) & 255] ^ tables[1][(crc >> 16) & 255] ^
                  tables[0][crc >> 24];
        }
        checksums[p] = ~crc;
    }
}
