/* Naming and listing the work that a finding is about. */
#include "diagnose/rules/rules.h"
#include "trace/names.h"

static char *kernel_subject(const struct catalog *catalog, uint32_t kernel)
{
    const char *mangled = catalog_kernel(catalog, kernel)->mangled;
    if (!mangled || !*mangled)
        return alloc_string("a kernel of unknown name");
    char *name = name_without_parameters(mangled);
    char *shortened = name_shortened(name);
    char *subject = alloc_format("`%s`", shortened);
    free(name);
    free(shortened);
    return subject;
}

char *subject_of(const struct catalog *catalog, const struct work_event *work)
{
    const struct site *site = catalog_site(catalog, work->site);
    if (site->kind == WORK_LAUNCH)
        return kernel_subject(catalog, site->kernel);
    if (site->kind == WORK_GRAPH)
        return alloc_format("replay %u of graph %u", work->replay,
                            catalog_graph(catalog, site->kernel)->definition.number);
    const char *function = catalog_function(catalog, site->stack);
    return alloc_format("the %s%s%s", work_noun(site->kind), *function ? " by " : "", function);
}

void add_suspects(struct finding *finding, struct work_list *list)
{
    FOR_EACH (queued, &list->work)
        finding_add_launch(finding, &queued->work, queued->label);
    if (list->folded)
        finding_note(finding, 0, "earlier launches from the same call sites are left out");
    /* The work belongs to the test that launched it, not to a later one that noticed. */
    if (finding->launches.count)
        finding->label = finding->launches.items[0].label;
    ARRAY_FREE(&list->work);
}

void begin_suspects(struct diagnosis *diagnosis, const void *event)
{
    const struct suspects_event *heading = event;
    struct listed_suspects *suspects =
        &diagnosis->evidence.suspects[heading->suspicion % SUSPICIONS];
    suspects->heading = *heading;
    suspects->list.work.count = 0;
    suspects->list.folded = heading->flags & SUSPECTS_FOLDED;
}

void collect_suspect(struct diagnosis *diagnosis, const void *event)
{
    const struct suspect_event *suspect = event;
    ARRAY_APPEND(&diagnosis->evidence.suspects[suspect->suspicion % SUSPICIONS].list.work,
                 (struct queued_work){suspect->work, suspect->label});
}

bool take_listed_suspects(struct diagnosis *diagnosis, enum suspicion suspicion,
                          struct work_list *list)
{
    struct listed_suspects *suspects = &diagnosis->evidence.suspects[suspicion];
    if (!suspects->heading.head.type || suspects->heading.count != suspects->list.work.count)
        return false;
    if (suspicion == SUSPECTED_OF_FAULT) {
        diagnosis->numbers_may_vary = suspects->heading.flags & SUSPECTS_NUMBERS_MAY_VARY;
        diagnosis->suspects_are_unnarrowed = suspects->heading.flags & SUSPECTS_UNNARROWED;
    }
    *list = suspects->list;
    *suspects = (struct listed_suspects){0};
    return true;
}

void collect_running_node(struct diagnosis *diagnosis, const void *event)
{
    ARRAY_APPEND(&diagnosis->evidence.running_nodes, *(const struct node_running_event *)event);
}

static struct work_event work_of_node(const struct work_event *replay,
                                      const struct graph_node_event *node)
{
    struct work_event work = *replay;
    work.site = node->site;
    work.grid = node->grid;
    work.shared_bytes = node->shared_bytes;
    return work;
}

static void add_node(const struct catalog *catalog, struct finding *finding,
                     const struct suspect *replay, const struct graph_node_event *node)
{
    struct work_event work = work_of_node(&replay->work, node);
    if (!finding_is_fault(finding) || work_can_fault(catalog_site(catalog, node->site)->kind))
        ARRAY_APPEND(&finding->launches, (struct suspect){work, replay->label, node->index});
}

static int by_index(const void *index, const void *node)
{
    uint32_t a = *(const uint32_t *)index, b = ((const struct graph_node_event *)node)->index;
    return (a > b) - (a < b);
}

/* Returns whether markers have chosen among them. */
static bool add_nodes(const struct diagnosis *diagnosis, struct finding *finding,
                      const struct suspect *replay, const struct graph_nodes *nodes)
{
    bool is_marked = false;
    FOR_EACH (running, &diagnosis->evidence.running_nodes) {
        const struct graph_node_event *node =
            bsearch(&running->node, nodes->list.items, nodes->list.count, sizeof *node, by_index);
        if (running->sequence == replay->work.sequence && node) {
            add_node(&diagnosis->catalog, finding, replay, node);
            is_marked = true;
        }
    }
    for (size_t i = 0; !is_marked && i < nodes->list.count; i++)
        add_node(&diagnosis->catalog, finding, replay, &nodes->list.items[i]);
    return is_marked;
}

struct work_event work_of_use(const struct catalog *catalog, const struct buffer_use *use)
{
    const struct site *site = catalog_site(catalog, use->work.site);
    struct graph_nodes nodes =
        catalog_graph_nodes(catalog, site->kind == WORK_GRAPH ? site->kernel : 0);
    const struct graph_node_event *node =
        nodes.list.count
            ? bsearch(&use->node, nodes.list.items, nodes.list.count, sizeof *node, by_index)
            : NULL;
    struct work_event work = node ? work_of_node(&use->work, node) : use->work;
    ARRAY_FREE(&nodes.list);
    return work;
}

struct expansion {
    struct work_event replay;
    bool is_marked;
};

/* Fills the map: graph -> struct expansion. */
static void expand_graphs(struct diagnosis *diagnosis, struct finding *finding,
                          struct map *expanded)
{
    /* A damaged trace could multiply replays by nodes without end. */
    enum {
        MOST_SUSPECTS = 100000
    };
    const struct catalog *catalog = &diagnosis->catalog;
    struct finding before = *finding;
    finding->launches.items = NULL;
    finding->launches.count = finding->launches.capacity = 0;
    FOR_EACH (suspect, &before.launches) {
        const struct site *site = catalog_site(catalog, suspect->work.site);
        bool is_expanded = site->kind == WORK_GRAPH && !MAP_FIND(expanded, site->kernel) &&
                           finding->launches.count <= MOST_SUSPECTS;
        struct graph_nodes nodes = catalog_graph_nodes(catalog, is_expanded ? site->kernel : 0);
        if (nodes.list.count)
            *MAP_INSERT(expanded, site->kernel, struct expansion) =
                (struct expansion){suspect->work, add_nodes(diagnosis, finding, suspect, &nodes)};
        else
            ARRAY_APPEND(&finding->launches, *suspect);
        ARRAY_FREE(&nodes.list);
    }
    ARRAY_FREE(&before.launches);
    diagnosis->evidence.running_nodes.count = 0;
}

static void note_replays(const struct catalog *catalog, struct finding *finding,
                         const struct map *expanded)
{
    struct map nodes_left = {0};
    FOR_EACH (suspect, &finding->launches)
        ++*MAP_INSERT(&nodes_left, suspect->work.sequence, size_t);
    MAP_FOR_EACH (struct expansion, expansion, expanded) {
        const struct site *site = catalog_site(catalog, expansion->replay.site);
        const struct graph_event *graph = &catalog_graph(catalog, site->kernel)->definition;
        const size_t *left = MAP_FIND(&nodes_left, expansion->replay.sequence);
        if (left)
            finding_note(finding, site->stack, "in replay %u of graph %u, which was launched here",
                         expansion->replay.replay, graph->number);
        if (!left || expansion->is_marked)
            continue;
        if (graph->markers == GRAPH_REFUSED_MARKERS)
            finding_note(finding, 0, "graph %u cannot take markers, so it was left as it is",
                         graph->number);
        else if (graph->markers == GRAPH_UNMARKED && *left > 1)
            finding_note(finding, 0, "with markers=all, the one node of graph %u would be named",
                         graph->number);
    }
    map_clear(&nodes_left);
}

void complete_suspects(struct diagnosis *diagnosis, struct finding *finding)
{
    struct map expanded = {0};
    expand_graphs(diagnosis, finding, &expanded);
    if (finding_is_fault(finding))
        narrow_by_code(diagnosis, finding);
    note_replays(&diagnosis->catalog, finding, &expanded);
    map_clear(&expanded);
    FOR_EACH (suspect, &finding->launches) {
        if (catalog_site(&diagnosis->catalog, suspect->work.site)->kind == WORK_UNKNOWN) {
            finding_note(finding, 0,
                         "launchtrace cannot see what the unknown work does, or "
                         "whether it had finished");
            break;
        }
    }
    if (diagnosis->blind_spot)
        finding_note(finding, 0, "the culprit may be missing here: %s",
                     catalog_string(&diagnosis->catalog, diagnosis->blind_spot));
}
