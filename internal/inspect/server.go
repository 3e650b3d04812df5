package inspect

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/wire"
)

const defaultAddress = "127.0.0.1:4040"

//go:embed page
var page embed.FS

// Server serves a recorder's page and API on loopback.
//
// Exchanges hold callers' cookies and passwords, so the API needs a secret, which keeps
// out the machine's other users too. It goes in a header that no other origin may send.
type Server struct {
	Inspector
	recorder *Recorder
	listener net.Listener
	http     *http.Server
	serving  sync.WaitGroup
	notice   string // the file that announces it, or ""
}

// Listen binds address, or with "" the usual port or a free one. Call Start.
func Listen(ctx context.Context, recorder *Recorder, path, address string) (*Server, error) {
	listener, err := bind(ctx, address)
	if err != nil {
		return nil, err
	}
	s := &Server{Inspector: Inspector{path, "http://" + listener.Addr().String() + "/", rand.Text()}, recorder: recorder, listener: listener}
	files, _ := fs.Sub(page, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.Handle("GET /api/exchanges", api(s, func(*http.Request, int64) (Listing, error) { return s.list(), nil }))
	mux.Handle("DELETE /api/exchanges", api(s, func(*http.Request, int64) (Listing, error) {
		recorder.Clear()
		return s.list(), nil
	}))
	mux.Handle("GET /api/exchanges/{id}", api(s, func(_ *http.Request, id int64) (Exchange, error) { return recorder.Get(id) }))
	mux.Handle("POST /api/exchanges/{id}/replay", api(s, func(r *http.Request, id int64) (Exchange, error) { return recorder.Replay(r.Context(), id) }))
	s.http = &http.Server{Handler: confine(mux), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	return s, nil
}

func bind(ctx context.Context, address string) (net.Listener, error) {
	if address == "" {
		if listener, err := bind(ctx, defaultAddress); err == nil {
			return listener, nil
		}
		address = "0"
	}
	at, err := locator.Parse(address, "127.0.0.1")
	if err != nil {
		return nil, err
	}
	if at.Scheme != locator.TCP || !isLoopback(at.Address) {
		return nil, fault.New(fault.Invalid, "--inspect-address %q is not on loopback; give just a port, and reach it from afar through a tunnel", address)
	}
	return at.Listen(ctx)
}

func isLoopback(host string) bool {
	host = wire.HostOnly(host)
	addr, _ := netip.ParseAddr(host)
	return host == "localhost" || addr.IsLoopback()
}

func (s *Server) list() Listing {
	listing := s.recorder.List()
	listing.Path = s.Path
	return listing
}

// confine refuses a name that was pointed at loopback, and lets the page run only its own script.
func confine(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "+
			"frame-ancestors 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		if !isLoopback(r.Host) {
			http.Error(w, "The inspector answers only at a loopback address.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func api[Out any](s *Server, serve func(r *http.Request, id int64) (Out, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var out Out
		err := fault.New(fault.Unauthorized, "this needs the inspector's secret; get the link that has it with: halfway inspect url")
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.Secret)) == 1 {
			id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64) // no exchange has 0
			out, err = serve(r, id)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			w.WriteHeader(fault.CodeOf(err).HTTPStatus())
			_ = json.NewEncoder(w).Encode(fault.From(err))
			return
		}
		_ = json.NewEncoder(w).Encode(out)
	})
}

// Start serves, and tells this user's command line where.
func (s *Server) Start(log *slog.Logger) {
	s.http.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelDebug)
	s.serving.Go(func() { _ = s.http.Serve(s.listener) }) // it returns when closed
	var err error
	if s.notice, err = s.announce(); err != nil {
		log.Warn("`halfway inspect` will not find the inspector", "error", err)
	}
}

// Close stops the server. It accepts nil.
func (s *Server) Close() {
	if s == nil {
		return
	}
	if s.notice != "" {
		_ = os.Remove(s.notice)
	}
	_, _ = s.http.Close(), s.listener.Close()
	s.serving.Wait()
}
