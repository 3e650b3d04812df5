package status

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	maxReport = 64 << 20
	maxAsking = 32
)

// Gather asks this user's agents, and for an administrator everyone's.
func Gather(ctx context.Context) []Report {
	folders := []string{ownFolder()}
	if checkOwn(folders[0]) == nil {
		sweep(folders[0])
	} else if !seesAll() {
		return []Report{} // whoever owns it could make reports up
	}
	if seesAll() && os.Getenv(FolderVariable) == "" {
		folders = append(folders, allFolders()...)
	}
	slices.Sort(folders)

	reports, slots := []Report{}, make(chan struct{}, maxAsking)
	var asking sync.WaitGroup
	var adding sync.Mutex
	for _, folder := range slices.Compact(folders) {
		for path, pid := range sockets(folder) {
			slots <- struct{}{}
			asking.Go(func() {
				defer func() { <-slots }()
				report, err := ask(ctx, path)
				if abandoned(err) || errors.Is(err, fs.ErrNotExist) {
					return
				}
				if err != nil {
					report = Report{PID: pid, Error: "the process does not answer: " + err.Error(), Entries: []Entry{}}
				}
				report.User = owner(path)
				adding.Lock()
				defer adding.Unlock()
				reports = append(reports, report)
			})
		}
	}
	asking.Wait()
	slices.SortFunc(reports, func(a, b Report) int { return cmp.Or(a.Started.Compare(b.Started), a.PID-b.PID) })
	return reports
}

func ask(ctx context.Context, path string) (report Report, err error) {
	conn, err := socketAt(path).Dial(ctx)
	if err != nil {
		return report, err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(patience))
	err = json.NewDecoder(io.LimitReader(conn, maxReport)).Decode(&report)
	return report, err
}
