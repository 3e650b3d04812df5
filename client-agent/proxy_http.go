package client

import (
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
)

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodConnect:
		p.tunnel(w, r)
	case r.URL.Scheme != "http":
		// All that a web page can send to this port has this form, whatever its Host says.
		p.refuse(w, r, fault.New(fault.Forbidden, "this is a proxy, not a web server; set it as a program's HTTP or SOCKS5 proxy"))
	case fromAnotherSite(r):
		p.refuse(w, r, fault.New(fault.Forbidden, "a page of another site may not use this proxy; open the address yourself"))
	default:
		_ = http.NewResponseController(w).EnableFullDuplex() // it is HTTP/1
		(&httputil.ReverseProxy{
			Rewrite:   func(request *httputil.ProxyRequest) { request.Out.URL.RawQuery = r.URL.RawQuery },
			Transport: p.transport, FlushInterval: -1, ErrorLog: p.server.ErrorLog, ErrorHandler: p.refuse,
		}).ServeHTTP(w, r)
	}
}

// fromAnotherSite reports whether a browser says that it asks on behalf of another host's page.
func fromAnotherSite(r *http.Request) bool {
	for _, name := range [...]string{"Origin", "Referer"} {
		if page := r.Header.Get(name); page != "" {
			if from, err := url.Parse(page); err != nil || wire.HostOnly(from.Host) != wire.HostOnly(r.Host) {
				return true
			}
		}
	}
	return r.Header.Get("Sec-Fetch-Site") == "cross-site"
}

func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request) {
	p.workers.Add(1) // the server's own count ends when the connection is taken
	defer p.workers.Done()
	target, err := p.dial(p.ctx, r.Host)
	if err != nil {
		p.refuse(w, r, err)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		socket.Reset(target, nil)
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	_, _ = target.Write(early) // the next write of either notices
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	p.join(target, conn)
}

func (p *Proxy) refuse(w http.ResponseWriter, r *http.Request, err error) {
	code := fault.CodeOf(err)
	status := code.HTTPStatus()
	switch {
	case fault.Refused(err):
		status = http.StatusForbidden
	case code == fault.Internal:
		status = http.StatusBadGateway
	}
	if r.Context().Err() == nil {
		p.client.log.Warn("cannot serve a request", "host", r.Host, "error", err)
	}
	w.Header().Set(wire.ErrorHeader, string(code))
	http.Error(w, err.Error(), status)
}
