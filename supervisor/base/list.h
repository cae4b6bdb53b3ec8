/* An intrusive, circular, doubly linked list. A node that is in no list points at itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct list {
    struct list *previous, *next;
} list_t;

#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define list_for_each(node, head) for (list_t * (node) = (head)->next; (node) != (head); (node) = (node)->next)
/* The body may remove `node`, and no other. */
#define list_for_each_safe(node, head)                                                                                 \
    for (list_t * (node) = (head)->next, *node##_next = (node)->next; (node) != (head);                                \
         (node) = node##_next, node##_next = (node)->next)

static inline void list_init(list_t *node)
{
    node->previous = node->next = node;
}

static inline bool list_is_empty(const list_t *head)
{
    return head->next == head;
}

static inline void list_insert_after(list_t *place, list_t *node)
{
    node->previous = place;
    node->next = place->next;
    place->next->previous = node;
    place->next = node;
}

static inline void list_append(list_t *head, list_t *node)
{
    list_insert_after(head->previous, node);
}

static inline void list_remove(list_t *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}
