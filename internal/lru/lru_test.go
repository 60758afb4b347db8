package lru_test

import (
	"math/rand/v2"
	"testing"

	"github.com/toolgate/toolgate/internal/lru"
)

func TestACacheIsNeverStaleOrOverItsLimit(t *testing.T) {
	const limit, keys = 100, 40
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		cache, latest := lru.Cache[int, int]{Limit: limit}, map[int]int{}
		for range 200 {
			key, size := random.IntN(keys), 1+random.IntN(60)
			if random.IntN(2) == 0 {
				cache.Put(key, size, size)
				latest[key] = size
				if _, ok := cache.Get(key); ok != (size <= limit/2) {
					t.Fatalf("seed %d: a value of size %d is kept: %t", seed, size, ok)
				}
			} else if random.IntN(4) == 0 {
				got := cache.GetOrPut(key, size, func() int {
					latest[key] = size
					return size
				})
				if got != latest[key] {
					t.Fatalf("seed %d: got %d, though %d was put last", seed, got, latest[key])
				}
			} else if got, ok := cache.Get(key); ok && got != latest[key] {
				t.Fatalf("seed %d: got %d, though %d was put last", seed, got, latest[key])
			}
		}
		total := 0
		for key := range keys {
			size, _ := cache.Get(key)
			total += size
		}
		if total > limit {
			t.Fatalf("seed %d: it keeps %d", seed, total)
		}
	}
}

func TestAgeForgetsOnlyWhatWasNotUsed(t *testing.T) {
	cache := lru.Cache[string, int]{Limit: 100}
	cache.Put("used", 1, 1)
	cache.Put("idle", 2, 1)
	cache.Age()
	cache.Get("used")
	cache.Age()
	_, used := cache.Get("used")
	if _, idle := cache.Get("idle"); !used || idle {
		t.Errorf("used is kept: %t; idle is kept: %t", used, idle)
	}
}
