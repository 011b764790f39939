// grow MIB: grows its heap as fast as it can, after a rest. Prints the most anonymous memory that it saw itself
// have, in bytes, once it has checked the heap.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"time"
)

const words = 1 << 15

func anonymousBytes() int {
	text, err := os.ReadFile("/proc/self/statm")
	var mapped, resident, shared int
	if _, scanned := fmt.Sscan(string(text), &mapped, &resident, &shared); err != nil || scanned != nil {
		log.Fatal("cannot read /proc/self/statm")
	}
	return (resident - shared) * os.Getpagesize()
}

func main() {
	mib, err := strconv.Atoi(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	time.Sleep(time.Second)
	blocks, peak := make([][]int, mib*4), 0
	for i := range blocks {
		blocks[i] = make([]int, words)
		for j := 0; j < words; j += 64 {
			blocks[i][j] = i*words + j
		}
		if now := anonymousBytes(); now > peak {
			peak = now
		}
	}
	for i, block := range blocks {
		for j := 0; j < words; j += 64 {
			if block[j] != i*words+j {
				log.Fatal("wrong bytes")
			}
		}
	}
	fmt.Println("ok", peak)
}
