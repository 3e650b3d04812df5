package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/natlab"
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
	peerNginx    = "nginx and OpenSSH"
	smallAnswer  = 15
	largestBytes = 10_000_000
)

// TunnelHTTP measures a public HTTP endpoint.
func (Suites) TunnelHTTP(b *Bench) {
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
	results := measureHTTP(b, loopbackSites(), httpPath{net.Listen, net.Dial, time.Second}, loads)
	figures := httpFigures(loads)
	for i, l := range loads[:2] {
		figures[i].Targets = map[string]float64{peerNginx: 1}
		figures = append(figures, Figure{Key: l.name + " cpu", Name: "CPU of the whole tunnel, " + l.name, Unit: "µs/request", LowerIsBetter: true})
	}
	b.Report(Table{
		Title: "Public HTTP endpoint", Subject: viaRelay, Peers: []string{peerNginx}, Figures: figures,
		Method: "`expose --public` of an HTTP target, beside nginx in front of `ssh -R`. Small GETs over HTTP/1.1 and TLS, on kept connections, unless stated.",
	}, results)
}

// HTTPDistant measures a public HTTP endpoint whose listener is far from the node.
func (Suites) HTTPDistant(b *Bench) {
	l := startLab(b, natlab.Open, 200*time.Millisecond)
	if l == nil {
		return
	}
	loads := []httpLoad{
		{name: "1 connection", callers: 1, answer: smallAnswer},
		{name: "6 connections, answers of 300 kB", callers: 6, answer: 300_000},
		{name: "1 connection, answers of 1 MB", callers: 1, answer: 1_000_000},
		{name: "1 connection, uploads of 1 MB", callers: 1, upload: 1_000_000, answer: smallAnswer},
		{name: "1 connection, answers of 10 MB", callers: 1, answer: largestBytes},
		{name: "1 connection, uploads of 10 MB", callers: 1, upload: largestBytes, answer: smallAnswer},
	}
	b.Report(Table{
		Title: "Public HTTP endpoint, 100 ms from its listener", Subject: viaRelay, Peers: []string{peerNginx}, Figures: httpFigures(loads),
		Method: "The same, with the callers beside the node." + labMethod,
	}, measureHTTP(b, l.sites(), httpPath{
		listen: func(_, address string) (net.Listener, error) { return l.Listen(natlab.A, address) },
		dial:   func(network, address string) (net.Conn, error) { return l.Dial(natlab.Server, network, address) },
		length: 2 * time.Second,
	}, loads))
}

func httpFigures(loads []httpLoad) (figures []Figure) {
	for _, l := range loads {
		figures = append(figures, Figure{Key: l.name, Name: l.name, Unit: "requests/s"})
	}
	return figures
}

// httpPath is where the backend listens and the callers dial, and for how long they call.
type httpPath struct {
	listen func(network, address string) (net.Listener, error)
	dial   func(network, address string) (net.Conn, error)
	length time.Duration
}

// httpFront is a running way for callers to reach the backend.
type httpFront struct {
	httpPath
	url       string
	trust     *tls.Config
	processes []int
}

func measureHTTP(b *Bench, sites tunnelSites, path httpPath, loads []httpLoad) Results {
	filler := []byte(randomText(largestBytes))
	listener, err := path.listen("tcp", "127.0.0.1:0")
	b.Must(err)
	backend := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.RawQuery)
		if n, err := io.Copy(io.Discard, r.Body); err == nil && n == r.ContentLength {
			w.Header().Set("Content-Length", r.URL.RawQuery)
			_, _ = w.Write(filler[:size]) // the caller counts
		}
	})}}
	backend.Start()
	b.Cleanup(backend.Close)
	node := sites.startNode(b)
	agent := node.Operator
	agent.Prefix = sites.listener
	expose := agent.Serve("expose", "bench", backend.URL, "--public")
	ssh := sites.openSSH(b, listener.Addr().String(), false)
	nginx := startNginx(b, sites, path, ssh.entrance)
	nginx.processes = slices.Concat(nginx.processes, ssh.agents, []int{ssh.relay})

	contender := func(name string, front httpFront) Contender {
		return Contender{name, func() (sample Sample, err error) {
			sample = Sample{}
			for _, l := range loads {
				if sample[l.name], sample[l.name+" cpu"], err = l.run(b, front, filler); err != nil {
					return nil, fmt.Errorf("%s: %w", l.name, err)
				}
			}
			// Until nginx has closed its idle connections, each of which slows ssh down.
			time.Sleep(time.Second)
			return sample, nil
		}}
	}
	return b.Measure(contender(viaRelay, httpFront{path, node.URL("/bench/"), node.TLS(), []int{node.PID(), expose.PID()}}), contender(peerNginx, nginx))
}

// run returns requests a second, and microseconds of the processes' CPU for each.
func (l httpLoad) run(b *Bench, front httpFront, filler []byte) (rate, cpu float64, err error) {
	transport := &http.Transport{
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return front.dial(network, address)
		},
		TLSClientConfig: front.trust.Clone(), MaxIdleConnsPerHost: l.callers, DisableCompression: true,
		ForceAttemptHTTP2: l.http2, DisableKeepAlives: l.fresh,
	}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: 10 * time.Second}
	method := map[bool]string{false: http.MethodGet, true: http.MethodPost}[l.upload > 0]
	var calls atomic.Int64
	call := func() error {
		calls.Add(1)
		request, err := http.NewRequestWithContext(b.Context(), method, fmt.Sprint(front.url, "?", l.answer), bytes.NewReader(filler[:l.upload]))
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
	family := procstat.Tree(front.processes...)
	calls.Store(0)
	before := procstat.CPUSeconds(family...)
	rate, err = callRate(l.callers, b.Duration(front.length), call)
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
