package sorter_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"s3-loader/internal/sorter"
)

type scratch struct {
	files          map[string][]byte
	made, written  int
	open, mostOpen int
}

func (s *scratch) Write(fill func(io.Writer) error) (string, error) {
	var file bytes.Buffer
	err := fill(&file)
	s.made++
	s.written += file.Len()
	name := fmt.Sprint(s.made)
	s.files[name] = file.Bytes()
	return name, err
}

type reader struct {
	io.Reader
	of *scratch
}

func (r reader) Close() error { r.of.open--; return nil }

func (s *scratch) Open(name string) (io.ReadCloser, error) {
	s.open++
	s.mostOpen = max(s.mostOpen, s.open)
	return reader{bytes.NewReader(s.files[name]), s}, nil
}

func (s *scratch) Remove(name string) { delete(s.files, name) }

func fill(t *testing.T, s *sorter.Sorter, random *rand.Rand, count int) (entries []string) {
	for range count {
		key := fmt.Sprintf("%0*d", 1+random.IntN(14), random.Uint32())
		entries = append(entries, key+" of "+key)
		if err := s.Add([]byte(key), []byte("of "+key)); err != nil {
			t.Fatal(err)
		}
	}
	return entries
}

func TestEntriesComeInOrderWhateverTheMemory(t *testing.T) {
	for _, memory := range []int{1, 300, 5000, 1 << 20} {
		files := &scratch{files: map[string][]byte{}}
		s := sorter.New(files, memory)
		random := rand.New(rand.NewPCG(1, uint64(memory)))
		var want []string
		for range 2 { // entries may be added after a reading
			want = append(want, fill(t, s, random, 700)...)
			slices.Sort(want)
			var got []string
			err := s.Each(func(key, value []byte) error {
				got = append(got, string(key)+" "+string(value))
				return nil
			})
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("with %d bytes: got %d entries of %d, or out of order (%v)", memory, len(got), len(want), err)
			}
		}
		s.Close()
		if len(files.files) > 0 || files.open > 0 || files.mostOpen > 45 {
			t.Errorf("with %d bytes: %d files are left, %d are open, and %d were open at once", memory, len(files.files), files.open, files.mostOpen)
		}
	}
}

func TestAnEntryMayBeLongerThanTheMemory(t *testing.T) {
	s := sorter.New(&scratch{files: map[string][]byte{}}, 1<<20)
	sizes := []int{10, 300_000, 3 << 20, 0, 200_000, 200_000}
	for i, size := range sizes {
		if err := s.Add([]byte{byte(i)}, bytes.Repeat([]byte{byte(i)}, size)); err != nil {
			t.Fatal(err)
		}
	}
	var got []int
	err := s.Each(func(key, value []byte) error {
		got = append(got, bytes.Count(value, key))
		return nil
	})
	if err != nil || !slices.Equal(got, sizes) {
		t.Errorf("got values of %v bytes (%v)", got, err)
	}
}

func TestTenTimesTheEntriesWriteLittleMoreThanTenTimesTheBytes(t *testing.T) {
	written := func(count int) int {
		files := &scratch{files: map[string][]byte{}}
		fill(t, sorter.New(files, 4000), rand.New(rand.NewPCG(1, 2)), count)
		return files.written
	}
	if few, many := written(4000), written(40_000); many > 20*few {
		t.Errorf("wrote %d bytes, and then %d", few, many)
	}
}

func TestAScratchFileThatWasCutIsAnError(t *testing.T) {
	files := &scratch{files: map[string][]byte{}}
	s := sorter.New(files, 300)
	fill(t, s, rand.New(rand.NewPCG(1, 2)), 20)
	files.files["1"] = nil
	if err := s.Each(func(_, _ []byte) error { return nil }); err == nil {
		t.Error("entries were lost with no error")
	}
}
