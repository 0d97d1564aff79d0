package action

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/pattern"
)

// ResetConsumer moves a streaming reader's saved position, or deletes it. Stop the
// reader first, or it writes its own position again.
type ResetConsumer struct {
	ConsumerID string
	// NextSnapshot is the one that it is to read next. Zero deletes the consumer.
	NextSnapshot int64
}

// Name implements [Action].
func (ResetConsumer) Name() string { return "reset_consumer" }

// Validate implements [Action].
func (a ResetConsumer) Validate() error {
	switch {
	case strings.TrimSpace(a.ConsumerID) == "":
		return field.Error("say which consumer, with {ConsumerID}")
	case strings.ContainsAny(a.ConsumerID, "/\\\x00"):
		return fmt.Errorf("%q is not a consumer's id", a.ConsumerID)
	case a.NextSnapshot < 0:
		return fmt.Errorf("snapshot id %d is negative", a.NextSnapshot)
	}
	return nil
}

// ClearConsumers deletes the consumers that match. The zero value deletes all.
type ClearConsumers struct {
	// IncludingConsumers and ExcludingConsumers are regular expressions that must
	// match a whole id. Excluding wins.
	IncludingConsumers, ExcludingConsumers string
}

// Name implements [Action].
func (ClearConsumers) Name() string { return "clear_consumers" }

// Validate implements [Action].
func (a ClearConsumers) Validate() error {
	_, _, err := a.Choose(nil)
	return err
}

// Choose returns those of some ids that are to be deleted, and each part of a pattern
// that matches none of them.
func (a ClearConsumers) Choose(ids []string) (chosen, unmatched []string, _ error) {
	including, includingErr := pattern.Compile(field.Text("{IncludingConsumers}"), a.IncludingConsumers)
	excluding, excludingErr := pattern.Compile(field.Text("{ExcludingConsumers}"), a.ExcludingConsumers)
	if err := cmp.Or(includingErr, excludingErr); err != nil {
		return nil, nil, err
	}
	chosen = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !including.Admits(id) || excluding.Matches(id) })
	return chosen, append(including.Unmatched(ids), excluding.Unmatched(ids)...), nil
}
