package runstate

import "context"

// Gate decides whether a change may be sent, and gives it the context to be sent in.
type Gate func(ctx context.Context, send func(context.Context) error) error

type gateKey struct{}

// WithGate returns a context in which [Change] goes through a gate.
func WithGate(ctx context.Context, gate Gate) context.Context {
	return context.WithValue(ctx, gateKey{}, gate)
}

// Change makes one attempt at a change that passes through no store, such as a commit
// by a catalog's server. On a cluster a stop then holds for it as for a store's changes.
func Change(ctx context.Context, send func(context.Context) error) error {
	if gate, ok := ctx.Value(gateKey{}).(Gate); ok {
		return gate(ctx, send)
	}
	return send(ctx)
}
