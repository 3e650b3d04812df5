//go:build linux && amd64

package soak_test

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// whileDiskIsFull has another program take all the space there is, and all that is freed.
func (r *rig) whileDiskIsFull(meanwhile func()) {
	release := testbed.FillDisk(r, r.disk)
	body := strings.Repeat("x", 200<<10) // PostgreSQL first uses up the room within its files
	testbed.Eventually(r, "sends are refused", func() bool {
		return r.request(r.random, "POST", "sink/messages", body).Status != http.StatusCreated
	})
	meanwhile()
	r.await(slices.DeleteFunc(slices.Clone(r.works), func(w work) bool { return w.stores }))
	time.Sleep(r.outage())
	release()
	// Without room for its log PostgreSQL exits, and its supervisor starts it again.
	testbed.Eventually(r, "the sink is purged", func() bool {
		if r.postgres != nil && !r.postgres.Running() {
			r.announce("  start the database, which has stopped")
			r.postgres.Restart()
		}
		return r.nodes[0].Operator.Try("purge", "sink", "--yes").Status == 0
	})
}

func (r *rig) fillDisk() {
	r.announce("fill the disk")
	r.whileDiskIsFull(func() {
		if r.postgres == nil { // listeners cannot register while a cluster's database is away
			r.cutLines()
		}
	})
}

func (r *rig) killNodeOnFullDisk() {
	r.announce("fill the disk")
	r.whileDiskIsFull(r.killNode)
}

// diskUsed counts PostgreSQL's rows: when its files shrink is its own business.
func (r *rig) diskUsed() (used int64) {
	if r.postgres != nil {
		assert.OK(r.T, pgtest.Query(r.database, "SELECT sum(length(key) + length(value)) FROM halfway_entries", &used))
	} else if r.disk != "" {
		used, _ = testbed.DiskUsage(r, r.disk)
	}
	return used
}
