//go:build unix

package main

import (
	"os/user"
	"strconv"

	"golang.org/x/sys/unix"
)

// ownerUnlessRoot returns the name of a file's owner, or "" for root.
func ownerUnlessRoot(path string) (string, error) {
	var info unix.Stat_t
	if err := unix.Stat(path, &info); err != nil || info.Uid == 0 {
		return "", err
	}
	owner, err := user.LookupId(strconv.FormatUint(uint64(info.Uid), 10))
	if err != nil {
		return "", err
	}
	return owner.Username, nil
}
