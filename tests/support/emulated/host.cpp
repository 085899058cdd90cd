// Calls kernels for another process, so that AddressSanitizer sees each buffer's exact bounds.
// A request is a count and so many parts, each a length and its bytes: the kernel's name, its
// arguments and its buffers. The answer is the failure, if any, and the buffers again.
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

struct Place {
    void* handle;
    int64_t number;
};

extern "C" void GOMP_parallel(void (*)(void*), void*, unsigned, unsigned);

static int64_t number() {
    int64_t value;
    if (std::fread(&value, sizeof value, 1, stdin) != 1) std::exit(0);
    return value;
}

static void answer(const void* bytes, int64_t size) {
    std::fwrite(&size, sizeof size, 1, stdout);
    if (size) std::fwrite(bytes, 1, size, stdout);
}

int main() {
    for (;;) {
        std::vector<void*> parts(number());
        std::vector<int64_t> sizes;
        for (void*& part : parts) {
            sizes.push_back(number());
            if (!sizes.back()) continue;
            if (posix_memalign(&part, 64, sizes.back())) return 1;
            if (std::fread(part, sizes.back(), 1, stdin) != 1) return 1;
        }
        using Kernel = const char* (*)(const void*, void* const*, const Place*);
        const Place place = {reinterpret_cast<void*>(GOMP_parallel), 3};
        auto kernel = reinterpret_cast<Kernel>(dlsym(RTLD_DEFAULT, static_cast<char*>(parts[0])));
        const char* failure = kernel(parts[1], parts.data() + 2, &place);
        answer(failure, failure ? std::strlen(failure) : 0);
        for (size_t i = 2; i < parts.size(); i++) answer(parts[i], sizes[i]);
        std::fflush(stdout);
        for (void* part : parts) std::free(part);
    }
}
