package native

import (
	"context"
	"errors"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// Browser serves the registry's feeds.
type Browser struct {
	Tree *registry.Tree
	// Counts gives a leaf's live figures.
	Counts func(ctx context.Context, namespace string, leaf *registry.Leaf) map[string]int64
}

// NamesPattern is the route of ServeJSON.
const NamesPattern = "GET /$api/names/{path...}"

// ServeJSON browses any name, even one whose own URL belongs to a relayed service
// or to the broker.
func (b *Browser) ServeJSON(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	path, err := names.Parse(r.PathValue("path"))
	if err != nil {
		return err
	}
	page, err := b.page(r, call, path)
	if err != nil {
		return err
	}
	return gate.WriteJSON(w, http.StatusOK, page)
}

// Serve answers a GET of a name in the form that the caller accepts.
func (b *Browser) Serve(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if len(call.Rest) > 0 || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return Unserved(r, call)
	}
	page, err := b.page(r, call, call.Path)
	if errors.Is(err, fault.NotFound) {
		return errNothingAt(r, call) // not with the leaf's own spelling, which would give it away
	}
	if err != nil {
		return err
	}
	header := w.Header()
	header.Set("Vary", "Accept")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	switch preferred(r.Header.Get("Accept"), registry.AtomType, "application/json", "text/html") {
	case "application/json":
		return gate.WriteJSON(w, http.StatusOK, page)
	case "text/html":
		header.Set("Content-Type", "text/html; charset=utf-8")
		header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
		_ = page.WriteHTML(w)
	default:
		header.Set("Content-Type", registry.AtomType+"; charset=utf-8")
		_ = page.WriteAtom(w)
	}
	return nil
}

// Unserved is the error for a request that no front end takes. It tells a caller
// nothing about a name that the caller may not see.
func Unserved(r *http.Request, call *gate.Call) error {
	switch reading := r.Method == http.MethodGet || r.Method == http.MethodHead; {
	case call.Refusal != nil && (!call.Anonymous || !reading):
		return call.Refusal
	case call.Leaf != nil && !call.Leaf.Reserved && call.Grant.Covers(call.Path):
		remedy := ""
		if call.Leaf.Kind == wire.KindStream {
			remedy = "; reach it with `halfway connect`, or expose a web server as http://HOST:PORT to give it a URL"
		}
		return fault.New(fault.NotAllowed, "/%s is of kind %s, which has no such operation%s", call.Path, call.Leaf.Kind, remedy)
	default:
		return errNothingAt(r, call)
	}
}

func errNothingAt(r *http.Request, call *gate.Call) error {
	remedy := "check the name with: halfway ls"
	if call.Anonymous {
		remedy = "if it is private, the Authorization header must be just the text from: halfway token PATH"
	}
	return fault.New(fault.NotFound, "there is nothing at %.300q that you may see; %s", r.URL.Path, remedy)
}

func (b *Browser) page(r *http.Request, call *gate.Call, path names.Path) (registry.Page, error) {
	if call.Refusal != nil && !call.Anonymous {
		return registry.Page{}, call.Refusal
	}
	query := r.URL.Query()
	window := registry.Window{After: query.Get("after"), Size: registry.DefaultPageSize, Depth: 1}
	if err := errors.Join(readNumber(query, "limit", registry.MaxPageSize, &window.Size), readNumber(query, "depth", names.MaxDepth, &window.Depth)); err != nil {
		return registry.Page{}, err
	}
	page, next, found := b.Tree.Browse(r.Context(), registry.View{
		Namespace: call.Namespace, Origin: call.Origin(), Covers: call.Grant.Covers,
		Counts: func(leaf *registry.Leaf) map[string]int64 { return b.Counts(r.Context(), call.Namespace, leaf) },
	}, path, window)
	if !found {
		return page, gate.ErrNoSuchName(path)
	}
	// Links are built afresh, so that a token in the query is not repeated.
	link := func(after string) string {
		if after == "" {
			return call.Origin() + r.URL.EscapedPath()
		}
		parameters := url.Values{"after": {after}, "limit": {strconv.Itoa(window.Size)}, "depth": {strconv.Itoa(window.Depth)}}
		return call.Origin() + r.URL.EscapedPath() + "?" + parameters.Encode()
	}
	if page.Self = link(window.After); next != "" {
		page.Next = link(next)
	}
	return page, nil
}

func readNumber(query url.Values, name string, limit int, number *int) (err error) {
	if text := query.Get(name); text != "" {
		if *number, err = strconv.Atoi(text); err != nil || *number < 1 || *number > limit {
			return fault.New(fault.Invalid, "%s must be a number from 1 to %d", name, limit)
		}
	}
	return nil
}

// preferred returns the offer that an Accept header names with the highest
// weight, or the first if it names none.
func preferred(accept string, offers ...string) string {
	best, bestWeight := offers[0], 0.0
	for item := range strings.SplitSeq(accept, ",") {
		mediaType, parameters, _ := mime.ParseMediaType(item)
		weight, err := strconv.ParseFloat(parameters["q"], 64)
		if err != nil {
			weight = 1
		}
		for _, offer := range offers {
			if offer == mediaType && weight > bestWeight {
				best, bestWeight = offer, weight
			}
		}
	}
	return best
}
