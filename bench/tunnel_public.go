package main

import (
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

// TunnelPort measures a public TCP port: an agent at one end only.
func (Suites) TunnelPort(b *Bench) {
	backend, entrance := startTunnelBackend(b), b.FreeAddress()
	port := strconv.Itoa(entrance.Port)
	node := loopbackSites().startNode(b, "--public-ports", port+"-"+port)
	expose := node.Operator.Serve("expose", "bench", backend, "--public", "--port", port)
	public := tunnel{entrance.String(), node.PID(), []int{expose.PID()}}
	results := b.Measure(append(tunnelPeers(b, backend, false), public.contender(b, viaRelay, ""))...)

	figures := tunnelFigures(results[viaRelay], nil)
	for i, figure := range figures {
		switch figure.Key {
		case "up_1_mb_s", "down_1_mb_s":
			figures[i].Targets = map[string]float64{peerSSH: 1.5}
		case "relay_peak_rss_mb": // sshd's counts shared pages once for each process
		default:
			figures[i].Targets = map[string]float64{peerSSH: 1}
		}
	}
	b.Report(Table{
		Title: "Public TCP port", Subject: viaRelay, Peers: []string{peerSSH, peerFrp, peerFrpNoMux}, Figures: figures,
		Method: "`expose --public --port`, beside `ssh -R` and frp's tcp. " + tunnelMethod,
	}, results)
}

// TunnelHTTP measures a public HTTP endpoint.
func (Suites) TunnelHTTP(b *Bench) {
	const peer, body = "nginx and OpenSSH", "a small answer\n"
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
	b.Cleanup(backend.Close)
	node := loopbackSites().startNode(b)
	expose := node.Operator.Serve("expose", "bench", backend.URL, "--public")
	ssh := loopbackSites().openSSH(b, backend.Listener.Addr().String(), false)
	nginxURL, nginxTLS, nginx := startNginx(b, ssh.entrance)

	contender := func(name, url string, trust *tls.Config, processes ...int) Contender {
		transport := &http.Transport{TLSClientConfig: trust, MaxIdleConnsPerHost: 64, DisableCompression: true}
		b.Cleanup(transport.CloseIdleConnections)
		client := &http.Client{Transport: transport, Timeout: 10 * time.Second}
		var calls atomic.Int64
		get := func() error {
			calls.Add(1)
			response, err := client.Get(url)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			got, err := io.ReadAll(response.Body)
			if err == nil && string(got) != body {
				err = fmt.Errorf("got %s: %.200q", response.Status, got)
			}
			return err
		}
		return Contender{name, func() (Sample, error) {
			sample := Sample{}
			for _, callers := range []int{64, 1} {
				if _, err := callRate(callers, 200*time.Millisecond, get); err != nil { // opens the connections
					return nil, err
				}
				family := procstat.Tree(processes...)
				calls.Store(0)
				before := procstat.CPUSeconds(family...)
				rate, err := callRate(callers, b.Duration(time.Second), get)
				if err != nil {
					return nil, err
				}
				sample[strconv.Itoa(callers)] = rate
				sample["cpu"+strconv.Itoa(callers)] = (procstat.CPUSeconds(family...) - before) * 1e6 / float64(calls.Load())
			}
			return sample, nil
		}}
	}
	level := map[string]float64{peer: 1}
	b.Report(Table{
		Title: "Public HTTP endpoint", Subject: viaRelay, Peers: []string{peer},
		Method: "`expose --public` of an HTTP target, beside nginx in front of `ssh -R`. Small GETs over HTTP/1.1 and TLS, on kept connections.",
		Figures: []Figure{
			{Key: "1", Name: "Requests, 1 connection", Unit: "1/s", Targets: level},
			{Key: "64", Name: "Requests, 64 connections", Unit: "1/s", Targets: level},
			{Key: "cpu1", Name: "CPU of the whole tunnel, 1 connection", Unit: "µs/request", LowerIsBetter: true},
			{Key: "cpu64", Name: "CPU of the whole tunnel, 64 connections", Unit: "µs/request", LowerIsBetter: true},
		},
	}, b.Measure(
		contender(viaRelay, node.URL("/bench/"), node.TLS(), node.PID(), expose.PID()),
		contender(peer, nginxURL, nginxTLS, append(ssh.agents, ssh.relay, nginx)...)))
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
events {}
http {
  access_log off; keepalive_requests 10000000;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  upstream tunnel { server %s; keepalive 64; keepalive_requests 10000000; }
  server {
    listen %s ssl; ssl_protocols TLSv1.3; ssl_certificate %s; ssl_certificate_key %[3]s;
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
