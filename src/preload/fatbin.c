/* Whether a program carries kernels: nvcc puts them in a section called .nv_fatbin. Section
 * headers are not loaded, and libelf is not available here, so this reads the files itself. */
#include "preload/preload.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#define FATBIN_SECTION ".nv_fatbin"
#define FATBIN_MAGIC 0xba55ed50U

enum {
    MOST_HEADERS = 64,
    USUAL_NAMES = 2048, /* bytes, at most, of all of a file's section names */
    ENTRY_PTX = 1
};

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct entry_header {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size, compression;
    uint16_t minor, major;
    uint32_t architecture;
};

struct search {
    size_t modules_left;
    struct exit_facts *facts;
};

static bool read_at(int file, void *buffer, size_t size, uint64_t offset)
{
    return pread(file, buffer, size, (off_t)offset) == (ssize_t)size;
}

/* PTX 8 came with CUDA 12 and PTX 9 with CUDA 13. A cubin's format version is less telling, so
 * a program without PTX has an unknown version. */
static unsigned cuda_version_of(int file, const ElfW(Shdr) * section)
{
    union {
        struct fatbin_header fatbin;
        struct entry_header entry;
    } next;
    uint64_t offset = 0;
    for (int i = 0; i < MOST_HEADERS && offset + sizeof next <= section->sh_size; i++) {
        if (!read_at(file, &next, sizeof next, section->sh_offset + offset))
            break;
        if (next.fatbin.magic == FATBIN_MAGIC)
            offset += next.fatbin.header_size;
        else if (next.entry.kind == ENTRY_PTX)
            return next.entry.major >= 7 ? 1000 * (next.entry.major + 4U) : 0;
        else
            offset += next.entry.header_size + next.entry.size;
    }
    return 0;
}

/* Most files have no kernels, and this rules one out with a single read. */
static bool may_name_a_fatbin(int file, const ElfW(Shdr) * names)
{
    char all[USUAL_NAMES];
    return names->sh_size > sizeof all ||
           (read_at(file, all, names->sh_size, names->sh_offset) &&
            memmem(all, names->sh_size, FATBIN_SECTION, sizeof FATBIN_SECTION));
}

/* A signal handler may have called exit from inside malloc. */
static void search_file(int file, struct exit_facts *facts)
{
    ElfW(Ehdr) header;
    ElfW(Shdr) names, section;
    if (!read_at(file, &header, sizeof header, 0) ||
        !read_at(file, &names, sizeof names, header.e_shoff + header.e_shstrndx * sizeof names) ||
        !may_name_a_fatbin(file, &names))
        return;
    for (size_t i = 0; i < header.e_shnum && !facts->carries_kernels; i++) {
        char name[sizeof FATBIN_SECTION];
        if (read_at(file, &section, sizeof section, header.e_shoff + i * sizeof section) &&
            section.sh_type == SHT_PROGBITS &&
            read_at(file, name, sizeof name, names.sh_offset + section.sh_name) &&
            memcmp(name, FATBIN_SECTION, sizeof name) == 0) {
            facts->carries_kernels = true;
            facts->program_version = cuda_version_of(file, &section);
        }
    }
}

/* The driver holds kernels of its own, and tools link it only to ask about the GPU. The C library
 * has none, and to read its files would slow every process's exit. */
static bool is_of_the_system(const char *path)
{
    static const char STARTS[][12] = {"libcuda.so", "libnvidia-", "libc.so.", "libdl.so.",
                                      "ld-linux-"};
    for (size_t i = 0; i < sizeof STARTS / sizeof *STARTS; i++)
        if (strncmp(strrchr(path, '/') + 1, STARTS[i], strlen(STARTS[i])) == 0)
            return true;
    return false;
}

static int search_module(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    const char *path = module->dlpi_name[0] ? module->dlpi_name : "/proc/self/exe";
    int file = !strchr(path, '/') || is_of_the_system(path) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        search_file(file, search->facts);
        close(file);
    }
    return search->facts->carries_kernels || --search->modules_left == 0;
}

void find_kernels(size_t modules, struct exit_facts *facts)
{
    dl_iterate_phdr(search_module, &(struct search){modules, facts});
}

static int count_module(struct dl_phdr_info *module, size_t size, void *count)
{
    (void)module;
    (void)size;
    ++*(size_t *)count;
    return 0;
}

size_t count_modules(void)
{
    size_t count = 0;
    dl_iterate_phdr(count_module, &count);
    return count;
}

static int has_in_path(struct dl_phdr_info *module, size_t size, void *part)
{
    (void)size;
    return strstr(module->dlpi_name, part) != NULL;
}

bool module_is_loaded(const char *part_of_path)
{
    return dl_iterate_phdr(has_in_path, (void *)part_of_path);
}
