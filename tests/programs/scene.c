#include "scene.h"

#include <dlfcn.h>

enum {
    MOST_SCENES = 256
};

static struct scene {
    const char *name;
    void (*play)(void);
} scenes[MOST_SCENES], *scenes_end = scenes;

static struct place primary;

CUstream a, b, c;
CUevent event;
const char *word;

void add_scene(const char *name, void (*play)(void))
{
    *scenes_end++ = (struct scene){name, play};
}

static void *play_in_thread(void *play)
{
    go_to(&primary);
    ((void (*)(void))play)();
    return NULL;
}

pthread_t in_thread(void (*play)(void))
{
    pthread_t thread;
    pthread_create(&thread, NULL, play_in_thread, (void *)play);
    return thread;
}

void call_standin(const char *name, CUstream stream)
{
    TRY(((CUresult(*)(CUstream, CUevent))dlsym(RTLD_DEFAULT, name))(stream, event));
}

int main(int count, char **words)
{
    const struct scene *scene = scenes;
    while (count > 1 && scene < scenes_end && strcmp(scene->name, words[1]) != 0)
        scene++;
    if (count < 2 || scene == scenes_end)
        return 2;
    word = count > 2 ? words[2] : "";
    setvbuf(stdout, NULL, _IOLBF, 0);
    primary = primary_place(0);
    go_to(&primary);
    a = new_stream(CU_STREAM_NON_BLOCKING);
    b = new_stream(CU_STREAM_NON_BLOCKING);
    c = new_stream(CU_STREAM_NON_BLOCKING);
    event = new_event();
    scene->play();
    go_to(&primary);
    TRY(cuCtxSynchronize());
    if (faulted)
        puts("faulted");
    else
        printf("sum %u\n", sum_of_cells());
}
