package status

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/port"
)

// FolderVariable names another folder for the sockets.
const FolderVariable = "HALFWAY_RUNTIME_DIR"

// patience is how long either side waits for the other.
const patience = 5 * time.Second

func ownFolder() string { return cmp.Or(os.Getenv(FolderVariable), userFolder()) }

// Publish answers every caller with what report returns, until stop is called.
func Publish(command string, report func() Report, log *slog.Logger) (stop func(), err error) {
	folder := ownFolder()
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	if err := checkOwn(folder); err != nil {
		return nil, err
	}
	sweep(folder)
	// Containers that share the folder can have the same process id.
	name := fmt.Sprintf("%d-%.6s.sock", os.Getpid(), rand.Text())
	listener, err := socketAt(filepath.Join(folder, name)).Listen(context.Background())
	if err != nil {
		return nil, err
	}
	started := time.Now().UTC()
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn := range port.Accept(listener, log) {
			now := report()
			now.PID, now.Command, now.Started = os.Getpid(), command, started
			_ = conn.SetDeadline(time.Now().Add(patience))
			_ = json.NewEncoder(conn).Encode(now) // the caller sees the failure
			_ = conn.Close()
		}
	})
	return func() {
		_ = listener.Close()
		serving.Wait()
	}, nil
}

func socketAt(path string) locator.Locator {
	return locator.Locator{Scheme: locator.Unix, Address: path}
}

// sockets returns the agents' sockets in a folder, with the process id of each.
func sockets(folder string) map[string]int {
	found := map[string]int{}
	files, _ := os.ReadDir(folder) // there is none before the first agent
	for _, file := range files {
		id, _, _ := strings.Cut(file.Name(), "-")
		if pid, err := strconv.Atoi(id); err == nil && pid > 0 && filepath.Ext(file.Name()) == ".sock" && file.Type()&os.ModeSocket != 0 {
			found[filepath.Join(folder, file.Name())] = pid
		}
	}
	return found
}

// sweep removes what killed processes left. Neither test is enough alone: a socket
// refuses between bind and listen, and a process in a container is not seen.
func sweep(folder string) {
	for path, pid := range sockets(folder) {
		if alive(pid) {
			continue
		}
		if conn, err := socketAt(path).Dial(context.Background()); err == nil {
			_ = conn.Close()
		} else if abandoned(err) {
			_ = os.Remove(path)
		}
	}
}
