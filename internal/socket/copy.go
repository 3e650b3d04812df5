package socket

import "net"

func copyPooled(pool *Pool, dst, src net.Conn, count func(int)) {
	const size = 256 << 10
	dst, src = Fast(dst), Fast(src)
	for {
		buffer, err := ReadPooled(src, pool, size)
		if buffer != nil {
			n, failed := dst.Write(buffer.Bytes)
			pool.Put(buffer)
			if count(n); failed != nil {
				return
			}
		}
		if err != nil {
			return
		}
	}
}
