// Package console is the web console: its pages, signing in, and the parts of the
// JSON API about the relay. The pages hold no rights: they call the API with a token.
package console

import (
	"embed"
	"mime"
	"net/http"
	"path"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
)

//go:embed assets
var assets embed.FS

const (
	// Trusted Types make the browser refuse to turn any string into markup.
	pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	// A message's body may be a page, which must never run at the console's origin.
	dataPolicy = "default-src 'none'; frame-ancestors 'none'; sandbox"
)

// Handler serves the console's pages, and leaves other requests to data.
func Handler(data http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { serveAsset(w, "index.html") })
	mux.HandleFunc("GET /$console/{name}", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r.PathValue("name")) })
	mux.HandleFunc("GET /$console/settings.json", serveSettings)
	mux.Handle("/", data)
	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		gate.WriteError(w, fault.New(fault.Forbidden, "a page of another origin may not use the admin port; open the console at its own address"))
	}))
	protected := origins.Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", dataPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		protected.ServeHTTP(w, r)
	})
}

// ErrNotServed answers a request that is neither for the console nor for what it calls.
func ErrNotServed() error {
	return fault.New(fault.NotFound, "there is no such page or entity on the admin port; the console is at /")
}

func serveAsset(w http.ResponseWriter, name string) {
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		gate.WriteError(w, ErrNotServed())
		return
	}
	w.Header().Set("Content-Security-Policy", pagePolicy)
	w.Header().Set("Content-Type", mime.TypeByExtension(path.Ext(name)))
	_, _ = w.Write(content) //nolint:gosec // our own files
}

// setting is what a form needs to know of one of an entity's settings.
type setting struct {
	Name  string `json:"name"`
	Flag  string `json:"flag"`
	Type  string `json:"type"`
	Help  string `json:"help"`
	Fixed bool   `json:"fixed"`
}

// serveSettings gives the forms the settings that the command line has, by kind.
func serveSettings(w http.ResponseWriter, _ *http.Request) {
	byKind := map[schema.Kind][]setting{}
	for _, kind := range schema.Kinds() {
		for _, field := range new(schema.Settings).FieldsOf(kind) {
			if field.Flag != "" {
				byKind[kind] = append(byKind[kind], setting{field.Name, field.Flag, field.Type(), field.Help, field.Fixed})
			}
		}
	}
	_ = gate.WriteJSON(w, http.StatusOK, byKind)
}
