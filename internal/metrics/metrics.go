// Package metrics serves a stream's board, or the maintenance of a warehouse, over HTTP:
// /metrics for Prometheus, and /healthz for a supervisor.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/internal/isolate"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/io/store"
)

// Serve listens at a host:port until stop is called. Once ctx has ended, it reports
// the stream as stopping.
func Serve(ctx context.Context, address string, board *progress.Board, work *isolate.Run) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, field.Errorf("serve {MetricsAddr}: %w", err)
	}
	return serve(listener, newMux(collector{board}, func() (bool, string) {
		return health(board.View(), work.Activities(), ctx.Err() != nil, time.Now())
	})), nil
}

// newMux has /metrics and /healthz.
func newMux(series prometheus.Collector, health func() (bool, string)) *http.ServeMux {
	mux := http.NewServeMux()
	registry := prometheus.NewRegistry()
	registry.MustRegister(series, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.Handle("GET /healthz", healthHandler(health))
	return mux
}

// serve closes the listener when stop is called.
func serve(listener net.Listener, handler http.Handler) (stop func()) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Warn("metrics are no longer served", "error", err)
		}
	}()
	slog.Info("serving /metrics and /healthz", "address", listener.Addr().String())
	return func() { _ = server.Close() }
}

func healthHandler(health func() (healthy bool, text string)) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		healthy, text := health()
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if !healthy {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, store.Redact(text))
	}
}
