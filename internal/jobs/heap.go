package jobs

import "container/heap"

// order says how a heap sorts its items, and where each keeps its place in it.
type order[T any] interface {
	less(a, b T) bool
	slot(T) *int32
}

// minHeap is a heap from which any item can be removed in O(log n).
type minHeap[T any, O order[T]] struct {
	order O
	items []T
}

func (h *minHeap[T, O]) first() T      { return h.items[0] }
func (h *minHeap[T, O]) add(item T)    { heap.Push(h, item) }
func (h *minHeap[T, O]) remove(item T) { heap.Remove(h, int(*h.order.slot(item))) }
func (h *minHeap[T, O]) fix(item T)    { heap.Fix(h, int(*h.order.slot(item))) }

func (h *minHeap[T, O]) Len() int           { return len(h.items) }
func (h *minHeap[T, O]) Less(i, j int) bool { return h.order.less(h.items[i], h.items[j]) }

func (h *minHeap[T, O]) Swap(i, j int) {
	h.items[i], h.items[j] = h.items[j], h.items[i]
	*h.order.slot(h.items[i]), *h.order.slot(h.items[j]) = int32(i), int32(j)
}

func (h *minHeap[T, O]) Push(item any) {
	*h.order.slot(item.(T)) = int32(len(h.items))
	h.items = append(h.items, item.(T))
}

func (h *minHeap[T, O]) Pop() any {
	last := len(h.items) - 1
	item := h.items[last]
	clear(h.items[last:])
	h.items = h.items[:last]
	return item
}
