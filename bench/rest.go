package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/tools/procstat"
)

const (
	restBodyBytes = 1000
	restClients   = 64
	restBatch     = 100
	restBulkLines = 50_000
	restCommands  = 20
	restBatchType = "application/vnd.microsoft.servicebus.json"
)

// Rest times a queue over HTTPS and from the command line. It has no peer.
func (Suites) Rest(b *Bench) {
	node := testbed.StartNode(b)
	node.Operator.Run("queue", "create", "q", "--max-size", "64GiB")
	q := &restQueue{
		b: b, node: node, client: node.HTTP(), token: node.Operator.Token("q"), url: node.URL("/q/messages"),
		bodySize: restBodyBytes, length: 1500 * time.Millisecond,
	}
	rate := func(key, name string) Figure { return Figure{Key: key, Name: name, Unit: "messages/s"} }
	cost := func(key, name, unit string) Figure {
		return Figure{Key: key, Name: name, Unit: unit, LowerIsBetter: true}
	}

	results := b.Measure(Contender{"HTTPS", q.measureHTTP}, Contender{"CLI", q.measureCommands})
	b.Report(Table{
		Title: "A queue over HTTPS", Subject: "HTTPS",
		Method: "1 kB messages over HTTP/1.1 with TLS on loopback, each send and completion synced before its answer. The clients share the node's machine.",
		Figures: []Figure{
			rate("lone", "Send, 1 client"), rate("send", "Send, 64 clients"), cost("send cpu", "Node CPU for a send", "µs"),
			rate("batch", "Send in batches of 100, 4 clients"), rate("take", "Receive and delete, 64 clients"),
			rate("cycle", "Send, lock and complete, 64 clients"), cost("cycle cpu", "Node CPU for send, lock and complete", "µs"),
		},
	}, results)
	b.Report(Table{
		Title: "A queue from the command line", Subject: "CLI",
		Method: "1 kB messages. Times include starting the process and its TLS handshake.",
		Figures: []Figure{
			cost("send", "halfway send", "ms"), cost("receive", "halfway receive", "ms"),
			rate("lines", "halfway send --lines"), rate("count", "halfway receive --count"), rate("purge", "halfway purge"),
		},
	}, results)
}

type restQueue struct {
	b          *Bench
	node       *testbed.Node
	client     *http.Client
	token, url string
	bodySize   int           // of what is received
	length     time.Duration // of a phase
}

// request returns the answer's Location, or an error unless it has the wanted status.
func (q *restQueue) request(ctx context.Context, want int, method, url, contentType string, body []byte, header ...string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"Authorization": {q.token}, "Content-Type": {contentType}}
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := q.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	length, err := io.Copy(io.Discard, response.Body)
	if response.StatusCode != want || strings.Contains(url, "/head") && length != int64(q.bodySize) {
		return "", fmt.Errorf("%s %s: status %d with %d bytes", method, url, response.StatusCode, length)
	}
	return response.Header.Get("Location"), err
}

func (q *restQueue) lockAndComplete(ctx context.Context, messages string) error {
	location, err := q.request(ctx, http.StatusCreated, http.MethodPost, messages+"/head", "", nil)
	if err == nil {
		_, err = q.request(ctx, http.StatusOK, http.MethodDelete, location, "", nil)
	}
	return err
}

// repeat runs step from several clients, for a time or up to limit times. It
// returns steps a second, and the node's CPU time for each in microseconds.
func (q *restQueue) repeat(clients int, limit int64, step func(context.Context) error) (steps int64, rate, cpu float64, err error) {
	var started, done atomic.Int64
	group, ctx := errgroup.WithContext(q.b.Context())
	began, cpuBefore, length := time.Now(), procstat.CPUSeconds(q.node.PID()), q.b.Duration(q.length)
	for range clients {
		group.Go(func() error {
			for time.Since(began) < length && started.Add(1) <= limit {
				if err := step(ctx); err != nil {
					return err
				}
				done.Add(1)
			}
			return nil
		})
	}
	err = group.Wait()
	count := float64(done.Load())
	return done.Load(), count / time.Since(began).Seconds(), (procstat.CPUSeconds(q.node.PID()) - cpuBefore) * 1e6 / count, err
}

func (q *restQueue) measureHTTP() (Sample, error) {
	const unlimited = 1 << 62
	body := bytes.Repeat([]byte("x"), restBodyBytes)
	batch := []byte("[" + strings.TrimSuffix(strings.Repeat(`{"Body":"`+string(body)+`"},`, restBatch), ",") + "]")
	just := func(want int, method, url, contentType string, body []byte) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := q.request(ctx, want, method, url, contentType, body)
			return err
		}
	}
	send := just(http.StatusCreated, http.MethodPost, q.url, "text/plain", body)
	cycle := func(ctx context.Context) error {
		if err := send(ctx); err != nil {
			return err
		}
		return q.lockAndComplete(ctx, q.url)
	}
	sample, stored := Sample{}, int64(0)
	for _, phase := range []struct {
		key           string
		clients, adds int
		step          func(context.Context) error
	}{
		{"cycle", restClients, 0, cycle}, {"lone", 1, 1, send}, {"send", restClients, 1, send},
		{"batch", 4, restBatch, just(http.StatusCreated, http.MethodPost, q.url, restBatchType, batch)},
		{"take", restClients, -1, just(http.StatusOK, http.MethodDelete, q.url+"/head", "", nil)},
	} {
		limit := int64(unlimited)
		if phase.adds < 0 {
			limit = stored
		}
		steps, rate, cpu, err := q.repeat(phase.clients, limit, phase.step)
		if err != nil {
			return nil, err
		}
		stored += steps * int64(phase.adds)
		sample[phase.key], sample[phase.key+" cpu"] = rate*float64(max(phase.adds, 1)), cpu
	}
	_, err := q.command(1, "", fmt.Sprintf("Purged %d message", stored), "purge", "q", "--yes")
	return sample, err
}

// command returns the mean seconds of a command whose output must start with want.
func (q *restQueue) command(times int, input, want string, args ...string) (float64, error) {
	began := time.Now()
	for range times {
		if output, err := q.node.Operator.WithInput(input).Command(args...).Output(); err != nil {
			return 0, fmt.Errorf("halfway %s: %w", args[0], err)
		} else if !bytes.HasPrefix(output, []byte(want)) {
			return 0, fmt.Errorf("halfway %s printed %.60q, not %.60q", args[0], output, want)
		}
	}
	return time.Since(began).Seconds() / float64(times), nil
}

func (q *restQueue) measureCommands() (Sample, error) {
	body := strings.Repeat("x", restBodyBytes)
	lines, sample := strings.Repeat(body+"\n", restBulkLines), Sample{}
	for _, phase := range []struct {
		key         string
		times       int
		input, want string
		args        []string
	}{
		{"send", restCommands, body, "", []string{"send", "q"}},
		{"receive", restCommands, "", body, []string{"receive", "q"}},
		{"lines", 1, lines, fmt.Sprint("Sent ", restBulkLines), []string{"send", "q", "--lines"}},
		{"count", 1, "", lines, []string{"receive", "q", "--count", strconv.Itoa(restBulkLines)}},
		{"refill", 1, lines, "Sent", []string{"send", "q", "--lines"}},
		{"purge", 1, "", fmt.Sprint("Purged ", restBulkLines), []string{"purge", "q", "--yes"}},
	} {
		seconds, err := q.command(phase.times, phase.input, phase.want, phase.args...)
		if err != nil {
			return nil, err
		}
		if sample[phase.key] = seconds * 1000; phase.times == 1 {
			sample[phase.key] = restBulkLines / seconds
		}
	}
	return sample, nil
}
