# shellcheck shell=bash disable=SC2154 # tests/setup.sh sources this.
if [[ $goal == test ]]; then
    packages+=(e2fsprogs musl-tools procps python3)
    parts+=(redis)
fi

# A real database, with the libraries that the stock image lacks.
fetch_redis() {
    unpack redis-tools
    mkdir -p root/lib
    cp root/usr/bin/redis-check-rdb root/redis-server
    cp root/usr/bin/redis-cli root/
    ldd root/redis-server | awk '/=>/ && $1 !~ /^lib(c|m|ssl|crypto|z|zstd|stdc\+\+|gcc_s)\.so/ { print $3 }' | xargs cp -Lt root/lib
}
