// Package statetest lets tests carry a DoFn's state from one job to the next,
// which no local runner does.
package statetest

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"

	"github.com/lakedredge/dredge/internal/runstate"
)

// Provider holds the value state of one key. It has no other kind of state.
type Provider struct {
	state.Provider
	Cells map[string]any
	run   string
}

// NewProvider returns one that holds nothing.
func NewProvider() Provider { return Provider{Cells: map[string]any{}} }

// Of returns the same state for a DoFn of a run. A call on it fails within one of the
// run's steps, where it could keep a stopped job from ending: see [runstate.Enter].
func (p Provider) Of(run string) Provider {
	p.run = run
	return p
}

func (p Provider) checkOutsideStep() error {
	if p.run != "" && runstate.Steps(p.run) > 0 {
		return errors.New("the state was called within a step")
	}
	return nil
}

// ReadValueState implements [state.Provider].
func (p Provider) ReadValueState(id string) (any, []state.Transaction, error) {
	return p.Cells[id], nil, p.checkOutsideStep()
}

// WriteValueState implements [state.Provider].
func (p Provider) WriteValueState(change state.Transaction) error {
	p.Cells[change.Key] = change.Val
	return p.checkOutsideStep()
}

// ClearValueState implements [state.Provider].
func (p Provider) ClearValueState(change state.Transaction) error {
	delete(p.Cells, change.Key)
	return p.checkOutsideStep()
}

// Unversioned encodes state as the releases did that gave it no version.
func Unversioned(t testing.TB, value any) []byte {
	t.Helper()
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(value); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

// Pin fails if the fields that a T saves are not those that are wanted, so that
// whoever changes one thinks of the state that running jobs hold.
func Pin[T any](t testing.TB, version byte, want string) {
	t.Helper()
	got := fmt.Sprint(version, " ", layout(reflect.TypeFor[T]()))
	if got != strings.Join(strings.Fields(want), " ") {
		t.Errorf("%v is now saved as follows. Raise its version, unless older state is right with a new field at zero.\n%s", reflect.TypeFor[T](), got)
	}
}

func layout(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return "time"
	case t.Kind() == reflect.Pointer:
		return layout(t.Elem())
	case t.Kind() == reflect.Slice:
		return "[]" + layout(t.Elem())
	case t.Kind() == reflect.Map:
		return "map[" + layout(t.Key()) + "]" + layout(t.Elem())
	case t.Kind() != reflect.Struct:
		return t.Kind().String()
	}
	var fields []string
	for field := range t.Fields() {
		if field.IsExported() {
			fields = append(fields, field.Name+":"+layout(field.Type))
		}
	}
	return "{" + strings.Join(fields, " ") + "}"
}
