// Package lru keeps what was lately worked out, within a bound on its size.
package lru

import "sync"

// A Cache forgets what has gone unused for longest, half of itself at a time. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	// Limit bounds the sum of the sizes that are kept.
	Limit int

	mu         sync.Mutex
	young, old map[K]entry[V]
	size       int // of young
}

type entry[V any] struct {
	value V
	size  int
}

// Get returns the value that was last put for a key, if it is still kept.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.young[key]
	if !ok {
		if e, ok = c.old[key]; ok {
			c.put(key, e)
		}
	}
	return e.value, ok
}

// GetOrPut is [Cache.Get], except that it makes and keeps a value if there is none. The cache is
// locked meanwhile, so that all callers get the same value.
func (c *Cache[K, V]) GetOrPut(key K, size int, create func() V) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.remove(key)
	if !ok {
		e = entry[V]{create(), size}
	}
	c.put(key, e)
	return e.value
}

func (c *Cache[K, V]) remove(key K) (entry[V], bool) {
	e, ok := c.young[key]
	if c.size -= e.size; !ok {
		e, ok = c.old[key]
	}
	delete(c.young, key)
	delete(c.old, key)
	return e, ok
}

// Put keeps a value, unless its size is over half of the limit.
func (c *Cache[K, V]) Put(key K, value V, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(key, entry[V]{value, size})
}

func (c *Cache[K, V]) put(key K, e entry[V]) {
	if c.remove(key); e.size > c.Limit/2 {
		return
	}
	if c.young == nil || c.size+e.size > c.Limit/2 {
		c.age()
	}
	c.young[key] = e
	c.size += e.size
}

// Age forgets what has not been used since the last time.
func (c *Cache[K, V]) Age() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.age()
}

func (c *Cache[K, V]) age() { c.young, c.old, c.size = map[K]entry[V]{}, c.young, 0 }
