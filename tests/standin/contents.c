/* The bytes of device memory, in pages that come into being as they are touched. */
#include "gpu.h"

#include <search.h>

enum {
    PAGE = 4096
};

struct page {
    CUdeviceptr start;
    uint8_t bytes[PAGE];
};

static int by_start(const void *left, const void *right)
{
    CUdeviceptr a = *(const CUdeviceptr *)left, b = *(const CUdeviceptr *)right;
    return (a > b) - (a < b);
}

static uint8_t *byte_at(CUdeviceptr address)
{
    static void *pages;
    CUdeviceptr start = address / PAGE * PAGE;
    if (!address_is_on_device(address))
        return (uint8_t *)address;
    struct page **found = (struct page **)tfind(&start, &pages, by_start),
                *page = found ? *found : kept(sizeof *page);
    page->start = start;
    tsearch(page, &pages, by_start);
    return &page->bytes[address - start];
}

static size_t piece_at(CUdeviceptr address, size_t size)
{
    return PAGE - address % PAGE < size ? PAGE - address % PAGE : size;
}

void contents_read(void *bytes, CUdeviceptr address, size_t size)
{
    for (size_t done = 0; done < size; done += piece_at(address + done, size - done))
        memcpy((char *)bytes + done, byte_at(address + done),
               piece_at(address + done, size - done));
}

void contents_write(CUdeviceptr address, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += piece_at(address + done, size - done))
        memcpy(byte_at(address + done), (const char *)bytes + done,
               piece_at(address + done, size - done));
}

void contents_transfer(const struct work *work)
{
    uint8_t piece[PAGE];
    for (size_t i = 0; !work->source && i < PAGE; i++)
        piece[i] = (uint8_t)(work->value >> 8 * (i % work->width));
    for (size_t done = 0; done < work->size; done += PAGE) {
        size_t size = work->size - done < PAGE ? work->size - done : PAGE;
        if (work->source)
            contents_read(piece, work->source + done, size);
        contents_write(work->target + done, piece, size);
    }
}
