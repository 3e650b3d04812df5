package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/textfile"
)

// Inspector is the way to a running Server.
type Inspector struct {
	Path   string `json:"path"`
	URL    string `json:"url"`
	Secret string `json:"secret"`
}

// Page is the link that opens the page. It holds the secret.
func (i Inspector) Page() string { return i.URL + "#" + i.Secret }

func noticeDir() (string, error) {
	dir, err := credentials.ConfigDir()
	return filepath.Join(dir, "inspectors"), err
}

// announce writes a file that only this user can read. A port has one at most.
func (i Inspector) announce() (file string, err error) {
	dir, err := noticeDir()
	if err != nil {
		return "", err
	}
	text, _ := json.Marshal(i) // three strings
	file = filepath.Join(dir, url.QueryEscape(i.URL)+".json")
	return file, textfile.Write(file, string(text), 0o600)
}

// Running returns this user's inspectors that answer.
func Running(ctx context.Context) (running []Inspector, err error) {
	const patience = 5 * time.Second
	dir, err := noticeDir()
	if err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(dir) // there may be no such folder yet
	for _, entry := range entries {
		var i Inspector
		file := filepath.Join(dir, entry.Name())
		if text, err := textfile.Read(file); err != nil || json.Unmarshal([]byte(text), &i) != nil {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		_, err := i.List(ctx)
		if cancel(); err == nil {
			running = append(running, i)
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(file) // its process was killed
		}
	}
	return running, nil
}

// List is Recorder.List.
func (i Inspector) List(ctx context.Context) (Listing, error) {
	return ask[Listing](ctx, i, http.MethodGet, "")
}

// Get is Recorder.Get.
func (i Inspector) Get(ctx context.Context, id int64) (Exchange, error) {
	return ask[Exchange](ctx, i, http.MethodGet, "/"+strconv.FormatInt(id, 10))
}

// Replay is Recorder.Replay.
func (i Inspector) Replay(ctx context.Context, id int64) (Exchange, error) {
	return ask[Exchange](ctx, i, http.MethodPost, "/"+strconv.FormatInt(id, 10)+"/replay")
}

func ask[Out any](ctx context.Context, i Inspector, method, path string) (out Out, err error) {
	request, err := http.NewRequestWithContext(ctx, method, i.URL+"api/exchanges"+path, nil)
	if err != nil {
		return out, err
	}
	request.Header.Set("Authorization", "Bearer "+i.Secret)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return out, fault.New(fault.Unavailable, "the inspector of /%s does not answer: %w", i.Path, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		err = json.NewDecoder(response.Body).Decode(&out)
		return out, err
	}
	failure := &fault.Error{Code: fault.Internal, Message: "the inspector answered " + response.Status}
	_ = json.NewDecoder(response.Body).Decode(failure) // it has a default
	return out, failure
}
