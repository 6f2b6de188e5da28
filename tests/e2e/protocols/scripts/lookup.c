/* Prints the addresses of a name, as the C library finds them. */
#include <netdb.h>
#include <stdio.h>

int main(int count, char **arguments) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    if (count != 2 || getaddrinfo(arguments[1], NULL, &hints, &found)) return 1;
    for (char text[64]; found; found = found->ai_next)
        if (!getnameinfo(found->ai_addr, found->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST)) puts(text);
}
