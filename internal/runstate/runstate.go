// Package runstate owns all that a process holds for a run: clients, connections,
// and what its steps share. A DoFn has only the run's id, so this is a registry by
// id, and no other package keeps one.
//
// A launcher calls [Open], and the state is released when the run ends. Nothing
// tells a cluster's worker of that, so there it is released once no step has been
// at work for some minutes. A step must therefore be able to make it again.
package runstate

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
)

// idleTime is long enough that a stream's worker keeps its clients between commits.
const idleTime = 5 * time.Minute

var (
	// mu guards runs, and the fields of each state.
	mu   sync.Mutex
	runs = map[string]*state{}
)

type state struct {
	values map[key]any
	// opens counts the launcher's calls of Open, and steps those at work on a worker.
	opens, steps int
	// timed says that a check for idleness is due, and used that a step ended since the last.
	timed, used bool
}

type key struct {
	kind reflect.Type
	name string
}

// Releaser is a value that holds more than memory. Whoever still has it after
// Release may go on using it.
type Releaser interface{ Release() }

func stateOf(id string) *state {
	if runs[id] == nil {
		runs[id] = &state{values: map[key]any{}}
	}
	return runs[id]
}

// Open keeps a run's state until end is called. Calls may nest.
func Open(id string) (end func()) {
	mu.Lock()
	defer mu.Unlock()
	s := stateOf(id)
	s.opens++
	return sync.OnceFunc(func() {
		releaseIf(id, s, func() bool {
			s.opens--
			return s.opens == 0
		})
	})
}

// hold keeps the state for a step, and for at least idleTime after it leaves.
func hold(id string) (leave func()) {
	mu.Lock()
	defer mu.Unlock()
	s := stateOf(id)
	s.steps++
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if s.steps, s.used = s.steps-1, true; !s.timed && s.opens == 0 {
			releaseWhenIdle(id, s)
		}
	}
}

func releaseWhenIdle(id string, s *state) {
	s.timed, s.used = true, false
	time.AfterFunc(idleTime, func() {
		releaseIf(id, s, func() bool {
			if s.timed = false; s.used {
				releaseWhenIdle(id, s)
			}
			return !s.timed && s.steps+s.opens == 0
		})
	})
}

// releaseIf calls over under the lock, and the releasers outside it.
func releaseIf(id string, s *state, over func() bool) {
	var values map[key]any
	mu.Lock()
	if runs[id] == s && over() {
		delete(runs, id)
		values, s.values = s.values, nil
	}
	mu.Unlock()
	for _, value := range values {
		release(value)
	}
}

func release(value any) {
	if r, ok := value.(Releaser); ok {
		r.Release()
	}
}

// Get returns the run's T of a name, which starts as a zero T. An id that has no
// launcher and no step keeps it until [Drop].
func Get[T any](id, name string) *T {
	mu.Lock()
	defer mu.Unlock()
	s, k := stateOf(id), key{reflect.TypeFor[T](), name}
	if s.values[k] == nil {
		s.values[k] = new(T)
	}
	return s.values[k].(*T)
}

// Drop releases one value before its run ends.
func Drop[T any](id, name string) {
	var value any
	mu.Lock()
	if s, k := runs[id], (key{reflect.TypeFor[T](), name}); s != nil {
		value = s.values[k]
		if delete(s.values, k); len(s.values)+s.opens+s.steps == 0 {
			delete(runs, id)
		}
	}
	mu.Unlock()
	release(value)
}

// Put is for a launcher, which gives the steps in its own process a value to [Find].
func Put[T any](id string, value *T) *T {
	mu.Lock()
	defer mu.Unlock()
	stateOf(id).values[key{kind: reflect.TypeFor[T]()}] = value
	return value
}

// Find returns what the launcher has [Put]. In any other process it returns nil.
func Find[T any](id string) (value *T) {
	mu.Lock()
	defer mu.Unlock()
	if s := runs[id]; s != nil {
		value, _ = s.values[key{kind: reflect.TypeFor[T]()}].(*T)
	}
	return value
}

// host is the id of the long-lived run that another is a part of.
type host string

// Within makes a run a part of one that outlasts it, with which it shares what goes by [HostOf].
func Within(id, hostID string) { Put(id, new(host(hostID))) }

// HostOf returns the run that a run is [Within], or else its own id.
func HostOf(id string) string {
	if h := Find[host](id); h != nil {
		return string(*h)
	}
	return id
}

// IDs returns, in order, those that have state in this process.
func IDs() []string {
	mu.Lock()
	defer mu.Unlock()
	return slices.Sorted(maps.Keys(runs))
}

// Steps counts those of a run that are at work in this process, outside [Execute].
func Steps(id string) (steps int) {
	mu.Lock()
	defer mu.Unlock()
	if s := runs[id]; s != nil {
		steps = s.steps
	}
	return steps
}
