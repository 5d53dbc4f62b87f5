/* `sha256 MIB` hashes that much as one message, from a buffer that stays in the CPU's cache. */
#include <err.h>
#include <openssl/evp.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    static unsigned char room[16 * 1024];
    if (argc != 2)
        errx(2, "usage: sha256 MIB");
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    int ok = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    for (long left = strtol(argv[1], NULL, 10) << 20; ok && left > 0; left -= (long)sizeof room)
        ok = EVP_DigestUpdate(hash, room, sizeof room);
    if (!ok || !EVP_DigestFinal_ex(hash, room, NULL))
        errx(1, "OpenSSL cannot hash");
    EVP_MD_CTX_free(hash);
    return 0;
}
