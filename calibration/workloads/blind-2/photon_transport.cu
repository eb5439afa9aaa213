// Photons enter through the face z = 0, scatter mostly forwards, and lose a share of their weight at each collision.
// One is followed until it leaves the cube or loses at Russian roulette.
constexpr int MOST_COLLISIONS = 500;

// A number in (0, 1].
__device__ float uniform(unsigned long long& state) {
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    return ((unsigned)(state >> 40) + 1) * (1.0f / 16777216);
}

extern "C" __global__ void photon_transport(float* dose, const float* __restrict__ absorption, int photons, int side,
                                            float free_path) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned long long state = (thread + 1) * 0x9e3779b97f4a7c15ull;
    state ^= state >> 29;
    for (int photon = thread; photon < photons; photon += gridDim.x * blockDim.x) {
        float x = side * uniform(state), y = side * uniform(state), z = 0.0f;
        float dx = 0.0f, dy = 0.0f, dz = 1.0f, weight = 1.0f;
        for (int collision = 0; collision < MOST_COLLISIONS; collision++) {
            float flight = -free_path * logf(uniform(state));
            x += flight * dx, y += flight * dy, z += flight * dz;
            if (!(x >= 0 && x < side && y >= 0 && y < side && z >= 0 && z < side)) break;

            int voxel = ((int)z * side + (int)y) * side + (int)x;
            float absorbed = weight * absorption[voxel];
            atomicAdd(&dose[voxel], absorbed);
            weight -= absorbed;
            if (weight < 0.02f) {
                if (uniform(state) > 0.2f) break;
                weight *= 5.0f;
            }

            float cosine = 2.0f * uniform(state) - 1.0f, sine = sqrtf(fmaxf(1.0f - cosine * cosine, 0.0f));
            float azimuth = 6.2831853f * uniform(state);
            dx = 0.8f * dx + sine * cosf(azimuth), dy = 0.8f * dy + sine * sinf(azimuth), dz = 0.8f * dz + cosine;
            float scale = rsqrtf(dx * dx + dy * dy + dz * dz);
            dx *= scale, dy *= scale, dz *= scale;
        }
    }
}
