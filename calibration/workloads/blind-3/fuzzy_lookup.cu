// Levenshtein distance with one row of the table per thread. Distances over the limit are reported as limit + 1.
constexpr int LONGEST = 32;
__constant__ unsigned char wanted[64][LONGEST];

extern "C" __global__ void fuzzy_lookup(unsigned char* distances, const unsigned char* letters,
                                        const unsigned char* lengths, int words, int length, int limit) {
    int w = blockIdx.x * blockDim.x + threadIdx.x, query = blockIdx.y;
    if (w >= words) return;
    const unsigned char* word = letters + (size_t)w * LONGEST;
    int word_length = lengths[w], distance = limit + 1;
    if (abs(word_length - length) <= limit) {
        int row[LONGEST + 1], lowest = 0;
        for (int j = 0; j <= length; j++) row[j] = j;
        for (int k = 0; k < word_length && lowest <= limit; k++) {
            unsigned char letter = word[k];
            int diagonal = row[0];
            row[0] = lowest = k + 1;
            for (int j = 1; j <= length; j++) {
                int above = row[j];
                row[j] = min(min(above, row[j - 1]) + 1, diagonal + (letter != wanted[query][j - 1]));
                lowest = min(lowest, row[j]);
                diagonal = above;
            }
        }
        distance = min(distance, row[length]);
    }
    distances[(size_t)query * words + w] = distance;
}
