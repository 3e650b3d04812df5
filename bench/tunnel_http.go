package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/test/tools/procstat"
)

// httpLoad is callers who each repeat one request.
type httpLoad struct {
	name           string
	callers        int
	upload, answer int // bytes
	http2, fresh   bool
}

const (
	smallAnswer  = 15
	largestBytes = 10_000_000
)

// TunnelHTTP measures a public HTTP endpoint.
func (Suites) TunnelHTTP(b *Bench) {
	const peer = "nginx and OpenSSH"
	loads := []httpLoad{
		{name: "1 connection", callers: 1, answer: smallAnswer},
		{name: "64 connections", callers: 64, answer: smallAnswer},
		{name: "64 at once on one HTTP/2 connection", callers: 64, answer: smallAnswer, http2: true},
		{name: "16 at once, each on a new connection", callers: 16, answer: smallAnswer, fresh: true},
		{name: "16 connections, answers of 100 kB", callers: 16, answer: 100_000},
		{name: "2 connections, answers of 10 MB", callers: 2, answer: largestBytes},
		{name: "2 connections, uploads of 10 MB", callers: 2, upload: largestBytes, answer: smallAnswer},
		{name: "640 connections", callers: 640, answer: smallAnswer},
	}
	filler := []byte(randomText(largestBytes))
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.RawQuery)
		if n, err := io.Copy(io.Discard, r.Body); err == nil && n == r.ContentLength {
			w.Header().Set("Content-Length", r.URL.RawQuery)
			_, _ = w.Write(filler[:size]) // the caller counts
		}
	}))
	b.Cleanup(backend.Close)
	node := loopbackSites().startNode(b)
	expose := node.Operator.Serve("expose", "bench", backend.URL, "--public")
	ssh := loopbackSites().openSSH(b, backend.Listener.Addr().String(), false)
	nginxURL, nginxTLS, nginx := startNginx(b, ssh.entrance)

	contender := func(name, url string, trust *tls.Config, processes ...int) Contender {
		return Contender{name, func() (sample Sample, err error) {
			sample = Sample{}
			for _, l := range loads {
				if sample[l.name], sample[l.name+" cpu"], err = l.run(b, url, trust, filler, processes); err != nil {
					return nil, fmt.Errorf("%s: %w", l.name, err)
				}
			}
			// Until nginx has closed its idle connections, each of which slows ssh down.
			time.Sleep(time.Second)
			return sample, nil
		}}
	}
	var figures []Figure
	for _, l := range loads {
		figures = append(figures, Figure{Key: l.name, Name: l.name, Unit: "requests/s"})
	}
	for i, l := range loads[:2] {
		figures[i].Targets = map[string]float64{peer: 1}
		figures = append(figures, Figure{Key: l.name + " cpu", Name: "CPU of the whole tunnel, " + l.name, Unit: "µs/request", LowerIsBetter: true})
	}
	b.Report(Table{
		Title: "Public HTTP endpoint", Subject: viaRelay, Peers: []string{peer}, Figures: figures,
		Method: "`expose --public` of an HTTP target, beside nginx in front of `ssh -R`. Small GETs over HTTP/1.1 and TLS, on kept connections, unless stated.",
	}, b.Measure(
		contender(viaRelay, node.URL("/bench/"), node.TLS(), node.PID(), expose.PID()),
		contender(peer, nginxURL, nginxTLS, append(ssh.agents, ssh.relay, nginx)...)))
}

// run returns requests a second, and microseconds of the processes' CPU for each.
func (l httpLoad) run(b *Bench, url string, trust *tls.Config, filler []byte, processes []int) (rate, cpu float64, err error) {
	transport := &http.Transport{
		TLSClientConfig: trust.Clone(), MaxIdleConnsPerHost: l.callers, DisableCompression: true,
		ForceAttemptHTTP2: l.http2, DisableKeepAlives: l.fresh,
	}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: 10 * time.Second}
	method := map[bool]string{false: http.MethodGet, true: http.MethodPost}[l.upload > 0]
	var calls atomic.Int64
	call := func() error {
		calls.Add(1)
		request, err := http.NewRequestWithContext(b.Context(), method, fmt.Sprint(url, "?", l.answer), bytes.NewReader(filler[:l.upload]))
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		got, err := io.Copy(io.Discard, response.Body)
		if err == nil && (response.StatusCode != http.StatusOK || got != int64(l.answer) || l.http2 != (response.ProtoMajor == 2)) {
			err = fmt.Errorf("got %s %s with %d bytes", response.Proto, response.Status, got)
		}
		return err
	}
	if err := call(); err != nil { // alone, so that HTTP/2 makes one connection
		return 0, 0, err
	}
	if _, err := callRate(l.callers, 200*time.Millisecond, call); err != nil { // opens the rest
		return 0, 0, err
	}
	family := procstat.Tree(processes...)
	calls.Store(0)
	before := procstat.CPUSeconds(family...)
	rate, err = callRate(l.callers, b.Duration(time.Second), call)
	return rate, (procstat.CPUSeconds(family...) - before) * 1e6 / float64(calls.Load()), err
}

// callRate has callers repeat call for d, and returns the calls a second.
func callRate(callers int, d time.Duration, call func() error) (float64, error) {
	var group errgroup.Group
	counts, start := make([]int, callers), time.Now()
	for i := range counts {
		group.Go(func() (err error) {
			for ; err == nil && time.Since(start) < d; counts[i]++ {
				err = call()
			}
			return err
		})
	}
	err := group.Wait()
	total := 0
	for _, count := range counts {
		total += count
	}
	return float64(total) / time.Since(start).Seconds(), err
}

// startNginx serves TLS in front of upstream, and returns its URL, how to trust it, and its process.
func startNginx(b *Bench, upstream string) (string, *tls.Config, int) {
	identity, trust := loopbackIdentity(b)
	address := b.FreeAddress().String()
	pid := b.Start(commandAt(nil, "nginx", "-e", "stderr", "-p", b.TempDir(), "-c", b.WriteFile("nginx.conf", fmt.Sprintf(`
daemon off; pid pid; worker_processes auto;
events { worker_connections 4096; }
http {
  access_log off; client_max_body_size 0; proxy_request_buffering off; proxy_max_temp_file_size 0;
  keepalive_requests 10000000;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  upstream tunnel { server %s; keepalive 640; keepalive_timeout 500ms; keepalive_requests 10000000; }
  server {
    listen %s ssl http2; ssl_protocols TLSv1.3; ssl_certificate %s; ssl_certificate_key %[3]s;
    location / { proxy_pass http://tunnel; proxy_http_version 1.1; proxy_set_header Connection ""; }
  }
}`, upstream, address, identity))))
	b.AwaitPort(address)
	return "https://" + address + "/", trust, pid
}

// loopbackIdentity returns a file with a certificate and its key, and how to trust it.
func loopbackIdentity(b *Bench) (string, *tls.Config) {
	lender := httptest.NewTLSServer(nil) // of a certificate for loopback
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	b.Must(err)
	identity := b.WriteFile("identity.pem", string(slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	return identity, &tls.Config{RootCAs: roots}
}
