//go:build !linux

package natlab

import "errors"

func inside[T any](string, func() (T, error)) (opened T, err error) {
	return opened, errors.New("network namespaces need Linux")
}
