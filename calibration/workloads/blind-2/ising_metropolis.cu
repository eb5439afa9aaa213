// Each colour is stored compactly, with `half` sites to a row. The lattice is periodic.
// Random numbers come from a counter-based generator (Philox 2x32).
__device__ float uniform(unsigned counter, unsigned key) {
    unsigned left = counter, right = 0;
    for (int round = 0; round < 10; round++) {
        unsigned high = __umulhi(left, 0xd256d193), low = left * 0xd256d193;
        left = high ^ key ^ right;
        right = low;
        key += 0x9e3779b9;
    }
    return (left >> 8) * (1.0f / 16777216);
}

extern "C" __global__ void ising_metropolis(signed char* __restrict__ next_black, const signed char* __restrict__ black,
                                            const signed char* __restrict__ white, int half, int ny, int nz, float beta,
                                            unsigned seed) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x >= half || y >= ny || z >= nz) return;
    auto at = [=](int x, int y, int z) { return (z * ny + y) * half + x; };
    auto before = [](int k, int n) { return k == 0 ? n - 1 : k - 1; };
    auto after = [](int k, int n) { return k == n - 1 ? 0 : k + 1; };

    int site = at(x, y, z), beside = (y + z) % 2 ? after(x, half) : before(x, half);
    int field = white[site] + white[at(beside, y, z)] + white[at(x, before(y, ny), z)] + white[at(x, after(y, ny), z)] +
                white[at(x, y, before(z, nz))] + white[at(x, y, after(z, nz))];
    int spin = black[site], cost = 2 * spin * field;
    if (cost <= 0 || uniform(site, seed) < __expf(-beta * cost)) spin = -spin;
    next_black[site] = spin;
}
