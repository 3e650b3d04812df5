package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/status"
)

// admin serves the probes and metrics.
type admin struct {
	asked   string // the address as the file has it
	server  *http.Server
	serving sync.WaitGroup
}

// ParseAdmin reads the address of the probes and metrics.
func ParseAdmin(address string) (locator.Locator, error) {
	if strings.HasPrefix(address, ":") {
		return locator.Parse(address, "") // as for the node, every interface
	}
	at, err := locator.Parse(address, "127.0.0.1")
	if err == nil && at.Scheme != locator.TCP && at.Scheme != locator.HTTP && at.Scheme != locator.Unix {
		err = errors.New("the probes are plain HTTP; write a port or HOST:PORT")
	}
	return at, err
}

// listenAdmin returns nil for "".
func listenAdmin(address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	at, err := ParseAdmin(address)
	if err != nil {
		return nil, err
	}
	listener, err := at.Listen(context.Background())
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	return listener, nil
}

func (s *Sidecar) serveAdmin(asked string, listener net.Listener) *admin {
	const patience = 30 * time.Second
	if listener == nil {
		return nil
	}
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(newCollector(s), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.HandleFunc("GET /healthz", s.serveReadiness)
	a := &admin{asked: asked, server: &http.Server{
		Handler: mux, ReadTimeout: patience, WriteTimeout: patience, ErrorLog: slog.NewLogLogger(s.options.Log.Handler(), slog.LevelDebug),
	}}
	a.serving.Go(func() { _ = a.server.Serve(listener) }) // it fails only when closed
	return a
}

func (a *admin) close() {
	if a != nil {
		_ = a.server.Close()
		a.serving.Wait()
	}
}

// moveAdmin closes the old port first, since the new address may overlap it.
func (s *Sidecar) moveAdmin(asked string) error {
	was := cmp.Or(s.admin, &admin{}).asked
	if asked == was {
		return nil
	}
	s.admin.close()
	listener, err := listenAdmin(asked)
	if err != nil {
		var lost error
		listener, lost = listenAdmin(was)
		asked, err = was, errors.Join(err, lost)
	}
	s.setAdminAddress(listener)
	s.admin = s.serveAdmin(asked, listener)
	return err
}

func (s *Sidecar) setAdminAddress(listener net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.adminAt = ""; listener != nil {
		s.adminAt = listener.Addr().String()
		s.options.Log.Info("serving probes and metrics", "admin", s.adminAt)
	}
}

// AdminAddress is where the probes and metrics are served, or "".
func (s *Sidecar) AdminAddress() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.adminAt
}

func (s *Sidecar) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if reasons := s.snapshot().unready; len(reasons) > 0 {
		http.Error(w, strings.Join(reasons, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// snapshot is the sidecar at one moment.
type snapshot struct {
	status.Report
	ids     []ID // of the first of the Report's entries; the rest are leaving
	up      []bool
	unready []string
	reloads map[string]int
}

// Report is for the status command.
func (s *Sidecar) Report() status.Report { return s.snapshot().Report }

func (s *Sidecar) snapshot() snapshot {
	s.mu.Lock()
	entries, leaving, stopping := s.entries, slices.Collect(maps.Keys(s.leaving)), s.stopping
	now := snapshot{Report: status.Of(s.channel, nil), reloads: maps.Clone(s.reloads)}
	now.Config, now.ConfigError = s.options.Path, s.configError
	s.mu.Unlock()

	if stopping {
		now.unready = append(now.unready, "stopping")
	} else if !now.Connected {
		now.unready = append(now.unready, "the node is not connected")
	}
	for _, e := range entries {
		report, started := e.status()
		// A connect entry does not wait for its listener, or two sidecars that need each other would never be ready.
		up := report.State == status.Ready || started && report.State == status.Waiting && report.Kind == status.Connect
		if !up && !stopping && now.Connected {
			now.unready = append(now.unready, fmt.Sprintf("%s %s: %s", report.Kind, report.Path, report.State))
		}
		now.Entries, now.ids, now.up = append(now.Entries, report), append(now.ids, e.spec.ID), append(now.up, up)
	}
	slices.SortFunc(leaving, func(a, b *entry) int { return strings.Compare(a.spec.Path, b.spec.Path) })
	for _, e := range leaving {
		report, _ := e.status()
		now.Entries = append(now.Entries, report)
	}
	return now
}
