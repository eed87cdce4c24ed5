/** The bundler copies such a file, and gives its address. */
declare module "*.bin" {
  const address: string;
  export default address;
}
